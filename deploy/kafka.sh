#!/usr/bin/env bash
# Runs one Apache Kafka broker on loopback, without Docker. Needs Java 17+ and Maven.
#
#   deploy/kafka.sh DATA_DIR    run in the foreground; a second run on DATA_DIR keeps its data
#   deploy/kafka.sh --fetch     only download the jars
#
# KAFKA_PORT (9092), KAFKA_CONTROLLER_PORT (KAFKA_PORT + 1), KAFKA_HEAP (768m), KAFKA_VERSION.
# KAFKA_PROPERTIES holds more lines for server.properties; they override the ones below.
set -euo pipefail

data=${1:?usage: deploy/kafka.sh DATA_DIR | --fetch}
version=${KAFKA_VERSION:-4.1.1}
port=${KAFKA_PORT:-9092}
controller_port=${KAFKA_CONTROLLER_PORT:-$((port + 1))}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/shelfcast
jars=$cache/kafka-$version

if [[ ! -d $jars ]]; then
  echo "Fetching Apache Kafka $version from Maven Central into $jars" >&2
  mkdir -p "$cache"
  work=$(mktemp -d "$cache/fetch.XXXXXX")
  cat > "$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
POM
  mvn --quiet --batch-mode --file "$work/pom.xml" -DoutputDirectory="$work/jars" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
  # Moved into place whole, so that an interrupted download is never taken for a complete one.
  [[ -d $jars ]] || mv "$work/jars" "$jars"
  rm -r "$work"
fi
[[ $data == --fetch ]] && exit

mkdir -p "$data"
data=$(cd "$data" && pwd)
cat > "$data/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=1
log.dirs=$data/logs
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:$controller_port
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.dedupe.buffer.size=16777216
${KAFKA_PROPERTIES:-}
PROPERTIES

# The quick compiler and the serial collector start sooner and leave the cores to the service.
java=(java "-Xmx${KAFKA_HEAP:-768m}" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$jars/*"
  -Dorg.slf4j.simpleLogger.defaultLogLevel=warn)
if [[ ! -f $data/logs/meta.properties ]]; then
  "${java[@]}" kafka.tools.StorageTool format --cluster-id c2hlbGZjYXN0LWxvY2FsIQ \
    --config "$data/server.properties" >&2
fi
echo "Starting Kafka on 127.0.0.1:$port" >&2
exec "${java[@]}" kafka.Kafka "$data/server.properties"
