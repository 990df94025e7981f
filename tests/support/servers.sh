#!/usr/bin/env bash
# Fetches a server that the tests need, once, and prints its folder.
#
#   tests/support/servers.sh apicurio         a real Schema Registry; needs Maven
#   tests/support/servers.sh chdb VERSION     an older ClickHouse engine; needs uv
#   tests/support/servers.sh --engines        each of those that the tests use
set -euo pipefail

if [[ $1 == --engines ]]; then
  for version in 3.3.0 4.0.0; do bash "$0" chdb "$version" >/dev/null; done
  exit
fi

python=${PYTHON:-python3}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/shelfcast
case $1 in
  apicurio) version=2.3.1.Final folder=$cache/apicurio-$version ;;
  chdb) version=$2 folder=$cache/chdb-$version-$("$python" -c 'import sys; print(sys.implementation.cache_tag)') ;;
esac

if [[ ! -d $folder ]]; then
  mkdir -p "$cache"
  work=$(mktemp -d "$cache/fetch.XXXXXX")
  trap 'rm -r "$work"' EXIT
  mkdir "$work/whole"
  if [[ $1 == apicurio ]]; then
    (cd "$work" && mvn --quiet --batch-mode -DoutputDirectory=. \
      "-Dartifact=io.apicurio:apicurio-registry-app:$version:tar.gz:all" \
      org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy >&2)
    tar -xzf "$work"/*.tar.gz -C "$work/whole"
  else
    uv pip install --quiet --no-config --no-deps --python "$python" --target "$work/whole" "chdb==$version"
  fi
  # Moved into place whole, so that an interrupted download is never taken for a complete one.
  mv -T "$work/whole" "$folder" || [[ -d $folder ]]
fi
echo "$folder"
