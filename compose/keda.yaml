# Scales a Deployment of `hostwise worker` on the work that could be done now.
# Prometheus must scrape /metrics of a `hostwise flower` that always runs. Flower reads demand from Redis,
# so the figure rises even while there is no worker, and scaling from zero works.
#
# A pod's own disk goes when the fleet scales down, so WARC files and results need a volume that all pods share.
# For a bucket instead, leave out the claim and the volume, and set HOSTWISE_STORAGE__URL in place of ...__SHARED.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hostwise-output
spec:
  accessModes: [ReadWriteMany] # needs a storage class such as NFS, EFS or Filestore. Mount it in Flower's pod too
  resources:
    requests: {storage: 100Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hostwise-worker
spec:
  selector:
    matchLabels: {app: hostwise-worker}
  template:
    metadata:
      labels: {app: hostwise-worker}
    spec:
      terminationGracePeriodSeconds: 150 # above http.deadline
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: worker
          image: hostwise # yours, built from compose/Dockerfile
          envFrom:
            - secretRef: {name: hostwise} # with HOSTWISE_REDIS
          env:
            - {name: HOSTWISE_OUT, value: "/data"}
            - {name: HOSTWISE_STORAGE__SHARED, value: "true"}
          volumeMounts:
            - {name: output, mountPath: /data}
      volumes:
        - name: output
          persistentVolumeClaim: {claimName: hostwise-output}
---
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
    # Hosts that are due or being fetched, and chores such as due visits and unsent callbacks.
    # `max`, because every Flower reports the whole fleet's figure.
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
