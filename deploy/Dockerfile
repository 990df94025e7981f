# From the repository's root: docker build -f deploy/Dockerfile -t shelfcast .
# The image serves; it cannot train. For that, build with --build-arg EXTRAS=registry,train.
FROM python:3.11-slim AS build
ARG EXTRAS=registry
WORKDIR /source
COPY pyproject.toml README.md deploy/constraints.txt ./
COPY schemas schemas
COPY models models
COPY streams streams
RUN python -m venv /opt/shelfcast \
    && /opt/shelfcast/bin/pip install --no-cache-dir -c constraints.txt ".[$EXTRAS]"
COPY deploy/examples /opt/shelfcast/examples

FROM python:3.11-slim
# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /tmp --no-create-home shelfcast
COPY --from=build /opt/shelfcast /opt/shelfcast
ENV PATH=/opt/shelfcast/bin:$PATH PYTHONUNBUFFERED=1 NUMBA_CACHE_DIR=/tmp/numba
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /tmp
ENTRYPOINT ["shelfcast"]
CMD ["run"]
