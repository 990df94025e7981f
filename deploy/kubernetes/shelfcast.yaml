# One Deployment a role. All state is in Kafka, so no pod needs a volume that outlives it.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: shelfcast-ingest}
    spec:
      replicas: 2  # One works, the other stands by.
      selector:
        matchLabels: &ingest {app: shelfcast, role: ingest}
      template:
        metadata:
          labels: *ingest
          annotations: &scraped {prometheus.io/scrape: "true", prometheus.io/port: "9460"}
        spec:
          <<: &pod
            automountServiceAccountToken: false
            # Otherwise a Service named shelfcast-* would add SHELFCAST_* variables of its own.
            enableServiceLinks: false
            terminationGracePeriodSeconds: 75
            securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
            volumes: [{name: tmp, emptyDir: {}}]
          containers:
            - <<: &container
                name: shelfcast
                image: shelfcast
                envFrom: [{configMapRef: {name: shelfcast}}, {secretRef: {name: shelfcast}}]
                volumeMounts: [{name: tmp, mountPath: /tmp}]
                securityContext:
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities: {drop: [ALL]}
                startupProbe:
                  httpGet: {path: /healthz, port: http}
                  periodSeconds: 2
                  failureThreshold: 60
                livenessProbe:
                  httpGet: {path: /healthz, port: http}
                  timeoutSeconds: 10
                  failureThreshold: 6
              args: [run, ingest]
              ports: &ports [{name: http, containerPort: 9460}]
              readinessProbe: &ready
                httpGet: {path: /readyz, port: http}
                timeoutSeconds: 10
              resources: {requests: {cpu: 500m, memory: 512Mi}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: shelfcast-updater}
    spec:
      replicas: 2  # At most SHELFCAST_SHARDS have work.
      selector:
        matchLabels: &updater {app: shelfcast, role: updater}
      template:
        metadata:
          labels: *updater
          annotations: *scraped
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [run, updater]
              ports: *ports
              readinessProbe: *ready
              resources: {requests: {cpu: "1", memory: 2Gi}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: shelfcast-pool}
    spec:
      replicas: 1
      selector:
        matchLabels: &pool {app: shelfcast, role: pool}
      template:
        metadata:
          labels: *pool
          annotations: *scraped
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [run, pool]
              ports: *ports
              readinessProbe: *ready
              resources: {requests: {cpu: 100m, memory: 512Mi}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: shelfcast-sink}
    spec:
      replicas: 1
      selector:
        matchLabels: &sink {app: shelfcast, role: sink}
      template:
        metadata:
          labels: *sink
          annotations: *scraped
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [run, sink]
              ports: *ports
              readinessProbe: *ready
              resources: {requests: {cpu: 250m, memory: 1Gi}}

  # The page has no sign-in, so it has no Service: kubectl port-forward deploy/shelfcast-web 8460
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: shelfcast-web}
    spec:
      replicas: 1
      selector:
        matchLabels: &web {app: shelfcast, role: web}
      template:
        metadata:
          labels: *web
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [web, --host, 0.0.0.0]
              ports: [{name: http, containerPort: 8460}]
              resources: {requests: {cpu: 100m, memory: 256Mi}}
