# Set the image and the addresses here, create the secret, then: kubectl apply -k deploy/kubernetes
#
#   kubectl create secret generic shelfcast \
#     --from-literal SHELFCAST_KAFKA_PASSWORD=... --from-literal SHELFCAST_CLICKHOUSE_PASSWORD=...
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [shelfcast.yaml]
images:
  - {name: shelfcast, newName: registry.example.com/shelfcast, newTag: 0.1.0}
configMapGenerator:
  - name: shelfcast
    literals:
      - SHELFCAST_KAFKA_BOOTSTRAP=kafka.example.com:9093
      - SHELFCAST_KAFKA_SECURITY_PROTOCOL=SASL_SSL
      - SHELFCAST_KAFKA_SASL_MECHANISM=SCRAM-SHA-512
      - SHELFCAST_KAFKA_USERNAME=shelfcast
      - SHELFCAST_CLICKHOUSE_URL=https://clickhouse.example.com:8443/shelfcast
      - SHELFCAST_CLICKHOUSE_USER=shelfcast
      - SHELFCAST_REPLICATION_FACTOR=3
      - SHELFCAST_SHARDS=4
      # Drafts only. Set it to false to issue final orders.
      - SHELFCAST_SHADOW=true
      - SHELFCAST_HEALTH_HOST=0.0.0.0
      - SHELFCAST_HEALTH_PORT=9460
