# Prometheus alert rules for Lockstep jobs. Test them with: promtool test rules alerts_test.yml
groups:
  - name: lockstep
    rules:
      - record: job_name:lockstep_lag_records:sum
        expr: sum by (job_name) (lockstep_lag_records)

      - alert: LockstepLagGrowing
        expr: job_name:lockstep_lag_records:sum > 10000 and deriv(job_name:lockstep_lag_records:sum[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} is falling behind: add workers, or find the slow task on its status page."

      # Every worker counts every round, so the job's count is the largest and not the sum.
      - alert: LockstepRebalanceStorm
        expr: max by (job_name) (sum without (cause) (increase(lockstep_rounds_total{cause!~"warm|handover|done"}[10m]))) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The workers of job {{ $labels.job_name }} keep coming and going: look for one that crashes or loses the network."

      - alert: LockstepTaskStalled
        expr: max by (job_name, stage) (lockstep_stalled_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A task of job {{ $labels.job_name }}, stage {{ $labels.stage }}, makes no progress: the status page says what it waits for."

      - alert: LockstepDeadLetters
        expr: sum by (job_name, stage) (increase(lockstep_dead_letters_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }}, stage {{ $labels.stage }}, has set records aside: see lockstep dlq."

      - alert: LockstepCommitsFailing
        expr: sum by (job_name) (increase(lockstep_commits_total{outcome!="committed"}[5m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits of job {{ $labels.job_name }} keep failing: the workers' logs say why."

      # Every worker of a source reports the same slot. Set both sizes well below the database's free disk.
      - alert: LockstepSlotLagging
        expr: max by (job_name) (lockstep_source_lag_bytes) > 2^30
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Source {{ $labels.job_name }} is far behind, and PostgreSQL keeps its log meanwhile: the status page says what it waits for."

      - alert: LockstepSlotHoldsLog
        expr: max by (job_name) (lockstep_source_retained_bytes - lockstep_source_lag_bytes) > 2^32
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "PostgreSQL keeps log that source {{ $labels.job_name }} has read: end the database's oldest open transaction."

      # A job that has stopped reports no lag. Leave out jobs that run on a schedule.
      - alert: LockstepJobDown
        expr: count by (job_name) (last_over_time(lockstep_ready[6h])) unless sum by (job_name) (lockstep_tasks{state=~"running|restoring"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No task of job {{ $labels.job_name }} is running: the last line of a worker's log says why it stopped."
