# A scheduled run, in place of the StatefulSet or the Deployment. It takes its settings from base.yaml.
apiVersion: batch/v1
kind: CronJob
metadata: {name: ledger}
spec:
  schedule: "0 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      # Brokers that cannot be reached are retried for ever.
      activeDeadlineSeconds: 3300
      template:
        spec:
          restartPolicy: OnFailure
          terminationGracePeriodSeconds: 45
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: job
              image: ledger:1
              args: [--until-end, --http=off]
              envFrom: [{configMapRef: {name: ledger}}]
              resources:
                requests: {cpu: "1", memory: 768Mi}
                limits: {memory: 768Mi}
              securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              volumeMounts: [{name: state, mountPath: /state}]
          volumes: [{name: state, emptyDir: {}}]
