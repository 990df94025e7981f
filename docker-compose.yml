# Shelfcast on one machine, to try it out. Ports are published on loopback only.
#
#   docker compose --profile demo up --build    with a simulated chain; the page is on port 8460
#   docker compose up -d --wait kafka clickhouse    only the servers, for `shelfcast run` outside
name: shelfcast

x-shelfcast: &shelfcast
  build: {context: ., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  # On disk, since `bootstrap` keeps the history and the built state in TMPDIR.
  volumes: [/var/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    TMPDIR: /var/tmp
    SHELFCAST_KAFKA_BOOTSTRAP: kafka:19092
    SHELFCAST_CLICKHOUSE_URL: http://clickhouse:8123/shelfcast
    SHELFCAST_CLICKHOUSE_USER: shelfcast
    SHELFCAST_CLICKHOUSE_PASSWORD: ${SHELFCAST_CLICKHOUSE_PASSWORD:-shelfcast}
    SHELFCAST_HEALTH_HOST: 0.0.0.0
    SHELFCAST_HEALTH_PORT: "9460"

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INNER://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INNER://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INNER
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

  clickhouse:
    image: clickhouse/clickhouse-server:26.12
    restart: unless-stopped
    ports: ["127.0.0.1:8123:8123"]
    volumes: ["clickhouse:/var/lib/clickhouse"]
    environment:
      CLICKHOUSE_USER: shelfcast
      CLICKHOUSE_PASSWORD: ${SHELFCAST_CLICKHOUSE_PASSWORD:-shelfcast}
    ulimits:
      nofile: 262144
    healthcheck:
      # By name: while it sets itself up, the server listens on loopback only.
      test: [CMD, wget, -q, --spider, "http://clickhouse:8123/ping"]
      interval: 5s
      start_period: 60s

  shelfcast:
    <<: *shelfcast
    command: [run]
    restart: unless-stopped
    # The updater saves its state before it stops.
    stop_grace_period: 75s
    # Health and metrics of ingest, updater, pool and sink.
    ports: ["127.0.0.1:9460-9463:9460-9463"]
    depends_on:
      kafka: {condition: service_healthy}
      # Orders do not wait for ClickHouse: the sink does.
      clickhouse: {condition: service_started}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          from urllib.request import urlopen;
          [urlopen(f'http://127.0.0.1:{port}/readyz') for port in range(9460, 9464)]
      interval: 10s
      start_period: 120s

  web:
    <<: *shelfcast
    command: [web, --host, 0.0.0.0]
    restart: unless-stopped
    ports: ["127.0.0.1:8460:8460"]
    depends_on:
      clickhouse: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen('http://127.0.0.1:8460/healthz')
      interval: 10s
      start_period: 30s

  # Behind a profile, so that simulated sales never mix with real ones by accident.
  demo-feed:
    <<: *shelfcast
    profiles: [demo]
    entrypoint: [python, /opt/shelfcast/examples/demo_feed.py]
    depends_on:
      shelfcast: {condition: service_healthy}

volumes:
  kafka:
  clickhouse:
