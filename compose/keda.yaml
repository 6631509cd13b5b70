# Scales a Deployment of `hostwise worker` on the work that could be done now.
# Prometheus must scrape /metrics of a `hostwise flower` that always runs. Flower reads demand from Redis,
# so the figure rises even while there is no worker, and scaling from zero works.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: hostwise-worker
spec:
  scaleTargetRef:
    name: hostwise-worker
  minReplicaCount: 0 # use 1 if a due host must not wait for a scrape, a poll and a pod's start
  maxReplicaCount: 20
  pollingInterval: 15
  cooldownPeriod: 300
  triggers:
    # Hosts that are due or being fetched. `max`, because every Flower reports the whole fleet's figure.
    - type: prometheus
      name: fetch
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: max(hostwise_demand{stage="fetch"})
        threshold: "500" # hosts a replica; keep it below the MAX of --autoscale
        ignoreNullValues: "false" # a Flower that is down must not look like an idle fleet
    # Pages that wait for handlers, which run in the same pods and may outlast the fetching.
    - type: prometheus
      name: handlers
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(max by (stage) (hostwise_demand{stage!="fetch"}))
        threshold: "1000"
