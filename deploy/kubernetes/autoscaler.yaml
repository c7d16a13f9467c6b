# Scales the Deployment on lag. It needs KEDA.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: ledger}
spec:
  scaleTargetRef: {name: ledger}
  minReplicaCount: 2
  maxReplicaCount: 12 # A worker beyond the number of tasks has nothing to run.
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Lag falls only once the new workers are warm, and rises again if they leave too soon.
        scaleUp: {stabilizationWindowSeconds: 120, policies: [{type: Pods, value: 2, periodSeconds: 120}]}
        scaleDown: {stabilizationWindowSeconds: 900, policies: [{type: Pods, value: 1, periodSeconds: 300}]}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: sum(lockstep_lag_records{job_name="ledger"})
        threshold: "100000" # records of lag per worker
