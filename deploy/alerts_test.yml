# In each test the job "ill" must alert, and no other may.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: lag that is large and grows
    interval: 1m
    input_series:
      - {series: 'lockstep_lag_records{job_name="ill",instance="a"}', values: '6000+100x40'}
      - {series: 'lockstep_lag_records{job_name="ill",instance="b"}', values: '6000x40'}
      - {series: 'lockstep_lag_records{job_name="backfill"}', values: '900000-1000x40'}
      - {series: 'lockstep_lag_records{job_name="small"}', values: '0+10x40'}
    alert_rule_test:
      - {alertname: LockstepLagGrowing, eval_time: 10m, exp_alerts: []}
      - alertname: LockstepLagGrowing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job_name: ill, severity: warning}
            exp_annotations:
              summary: "Job ill is falling behind: add workers, or find the slow task on its status page."

  - name: rounds that go on, and not those of a large group or of moving tasks
    interval: 1m
    input_series:
      - {series: 'lockstep_rounds_total{job_name="ill",cause="join"}', values: '0+2x40'}
      - {series: 'lockstep_rounds_total{job_name="ill",cause="leave"}', values: '0+2x40'}
      - {series: 'lockstep_rounds_total{job_name="large",cause="join",instance="a"}', values: '0+1x40'}
      - {series: 'lockstep_rounds_total{job_name="large",cause="join",instance="b"}', values: '0+1x40'}
      - {series: 'lockstep_rounds_total{job_name="large",cause="join",instance="c"}', values: '0+1x40'}
      - {series: 'lockstep_rounds_total{job_name="moving",cause="warm"}', values: '0+9x40'}
    alert_rule_test:
      - {alertname: LockstepRebalanceStorm, eval_time: 15m, exp_alerts: []}
      - alertname: LockstepRebalanceStorm
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job_name: ill, severity: warning}
            exp_annotations:
              summary: "The workers of job ill keep coming and going: look for one that crashes or loses the network."

  - name: one task that makes no progress
    interval: 1m
    input_series:
      - {series: 'lockstep_stalled_seconds{job_name="ill",stage="main"}', values: '0+60x9 0x5'}
      - {series: 'lockstep_stalled_seconds{job_name="slow",stage="main"}', values: '30x15'}
    alert_rule_test:
      - {alertname: LockstepTaskStalled, eval_time: 2m, exp_alerts: []}
      - alertname: LockstepTaskStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job_name: ill, stage: main, severity: critical}
            exp_annotations:
              summary: "A task of job ill, stage main, makes no progress: the status page says what it waits for."
      - {alertname: LockstepTaskStalled, eval_time: 12m, exp_alerts: []}

  - name: a single dead letter
    interval: 1m
    input_series:
      - {series: 'lockstep_dead_letters_total{job_name="ill",stage="main"}', values: '0x4 1x30'}
      - {series: 'lockstep_dead_letters_total{job_name="once",stage="main"}', values: '7x35'}
    alert_rule_test:
      - {alertname: LockstepDeadLetters, eval_time: 4m, exp_alerts: []}
      - alertname: LockstepDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job_name: ill, stage: main, severity: warning}
            exp_annotations:
              summary: "Job ill, stage main, has set records aside: see lockstep dlq."
      - {alertname: LockstepDeadLetters, eval_time: 20m, exp_alerts: []}

  - name: commits that keep failing
    interval: 1m
    input_series:
      - {series: 'lockstep_commits_total{job_name="ill",outcome="aborted"}', values: '0+2x30'}
      - {series: 'lockstep_commits_total{job_name="well",outcome="committed"}', values: '0+6000x30'}
      - {series: 'lockstep_commits_total{job_name="well",outcome="unknown"}', values: '0x9 1x20'}
    alert_rule_test:
      - {alertname: LockstepCommitsFailing, eval_time: 5m, exp_alerts: []}
      - alertname: LockstepCommitsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job_name: ill, severity: warning}
            exp_annotations:
              summary: "Commits of job ill keep failing: the workers' logs say why."

  - name: slots that hold the log back
    interval: 1m
    input_series:
      - {series: 'lockstep_source_lag_bytes{job_name="ill"}', values: '5000000000x30'}
      - {series: 'lockstep_source_retained_bytes{job_name="ill"}', values: '5100000000x30'}
      - {series: 'lockstep_source_lag_bytes{job_name="held"}', values: '1000x30'}
      - {series: 'lockstep_source_retained_bytes{job_name="held"}', values: '5000000000x30'}
      - {series: 'lockstep_source_lag_bytes{job_name="burst"}', values: '2000000000x9 1000x20'}
      - {series: 'lockstep_source_retained_bytes{job_name="burst"}', values: '7000000000x9 9000x20'}
    alert_rule_test:
      - {alertname: LockstepSlotLagging, eval_time: 8m, exp_alerts: []}
      - {alertname: LockstepSlotHoldsLog, eval_time: 8m, exp_alerts: []}
      - alertname: LockstepSlotLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job_name: ill, severity: critical}
            exp_annotations:
              summary: "Source ill is far behind, and PostgreSQL keeps its log meanwhile: the status page says what it waits for."
      - alertname: LockstepSlotHoldsLog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job_name: held, severity: warning}
            exp_annotations:
              summary: "PostgreSQL keeps log that source held has read: end the database's oldest open transaction."

  - name: a job whose workers are gone
    interval: 1m
    input_series:
      - {series: 'lockstep_ready{job_name="ill"}', values: '1x5 stale'}
      - {series: 'lockstep_tasks{job_name="ill",state="running"}', values: '4x5 stale'}
      - {series: 'lockstep_ready{job_name="cold"}', values: '0x30'}
      - {series: 'lockstep_tasks{job_name="cold",state="restoring"}', values: '4x30'}
    alert_rule_test:
      - {alertname: LockstepJobDown, eval_time: 8m, exp_alerts: []}
      - alertname: LockstepJobDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job_name: ill, severity: critical}
            exp_annotations:
              summary: "No task of job ill is running: the last line of a worker's log says why it stopped."
