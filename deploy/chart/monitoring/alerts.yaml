# Written for one installation to a Prometheus. docs/operating.md says what each metric counts.
groups:
  - name: jobmanager
    rules:
      - alert: JobmanagerHasNoLeader
        expr: absent(jobmanager_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No daemon leads. Running jobs go on, but none starts and no row is updated.
      - alert: JobmanagerServiceFailing
        expr: max by (service) (jobmanager_service_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The daemon cannot use {{ $labels.service }}. Its log has the error.
      - alert: JobmanagerConfigRefused
        expr: max(jobmanager_config_refused) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The changed config was refused, and the old one is in use. The log names the key.
      - alert: JobmanagerLoopSlow
        expr: max(rate(jobmanager_pass_seconds_sum[5m]) / rate(jobmanager_pass_seconds_count[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A pass of the loop takes over a second. Look at MySQL, and at the daemon's CPU.
      - alert: JobmanagerClusterFailsJobs
        expr: sum by (cause) (increase(jobmanager_attempts_ended_total{blame="cluster"}[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Jobs keep being restarted through no fault of their own ({{ $labels.cause }}).
      - alert: JobmanagerLeftInMaintenance
        expr: min(jobmanager_admitting) == 0
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: admitJobs has been false for 12 hours.
