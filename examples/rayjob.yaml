# A sweep on Kubernetes, through KubeRay. Set the values marked CHANGE ME; docs/clusters.md has the rest.
#   kubectl apply -f examples/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: peacock
spec:
  # CHANGE ME (1): the sweep, and storage that every pod can reach.
  entrypoint: peacock sweep components --preset cifar10 --set run.device=cuda --out s3://your-bucket/peacock/cifar10
  backoffLimit: 2  # a new cluster resumes the sweep from its records
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}  # it coordinates and does not train
      template:
        spec:
          containers:
            - name: head
              image: &image registry.example.com/peacock:latest  # CHANGE ME (2)
              env: &env
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9/"}
              envFrom: &credentials
                - secretRef: {name: peacock}  # CHANGE ME (3): AWS_*, and MLFLOW_TRACKING_URI if you have a server
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                env: *env
                envFrom: *credentials
                resources:
                  limits: {cpu: "8", memory: 30Gi, nvidia.com/gpu: "1"}
