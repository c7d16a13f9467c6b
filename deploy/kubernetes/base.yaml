# What the StatefulSet and the Deployment both need. Apply this and one of them.
apiVersion: v1
kind: ConfigMap
metadata: {name: ledger}
data:
  LOCKSTEP_BROKERS: kafka:9092
  LOCKSTEP_MEMORY: 256MiB
  LOCKSTEP_STANDBYS: "1"
---
apiVersion: v1
kind: Service
metadata: {name: ledger}
spec:
  clusterIP: None
  selector: {app: ledger}
  ports: [{name: http, port: 8080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ledger}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: ledger}}
---
# The port has no login, so only the job's own pods and the monitoring namespace may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ledger}
spec:
  podSelector: {matchLabels: {app: ledger}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      from:
        - podSelector: {matchLabels: {app: ledger}}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
