# Prometheus rules over the gauges of `rillwork serve`. See metrics.md.
# `max by` makes one alert of several servers' reports. Add any label that tells your deployments apart.
groups:
  - name: rillwork
    rules:
      - alert: RillworkNoWorkers
        expr: |
          max by (queue, group) (rillwork_workers) == 0
          and max by (queue, group) (rillwork_waiting_jobs + rillwork_running_jobs) > 0
          unless max by (queue, group) (rillwork_paused) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.queue }} has jobs, and its group {{ $labels.group }} has no worker"
          description: Start a worker. If the group is no longer used, delete it, since it keeps every job in memory.

      - alert: RillworkOldJobs
        expr: |
          max by (queue, group) (rillwork_oldest_waiting_seconds) > 600
          unless max by (queue, group) (rillwork_paused) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A job in {{ $labels.queue }} has waited {{ $value | humanizeDuration }} for {{ $labels.group }}"
          description: Run `rillwork doctor` to see what holds it up.

      - alert: RillworkBacklogGrowing
        expr: |
          max by (queue, group) (rillwork_waiting_jobs) > 1000
          and max by (queue, group) (rillwork_waiting_jobs) > max by (queue, group) (rillwork_waiting_jobs offset 5m)
          unless max by (queue, group) (rillwork_paused) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The backlog of {{ $labels.queue }} for {{ $labels.group }} has grown to {{ $value | humanize }} jobs"
          description: Jobs arrive faster than they are done. Add workers, or look at the group's limits.

      - alert: RillworkDeadLetters
        expr: max by (queue, group) (rillwork_dead_jobs) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.queue }} has {{ $value | humanize }} dead letters for {{ $labels.group }}"
          description: See their errors with `rillwork dead list`, then replay or purge them.

      - alert: RillworkScheduleLate
        expr: max by (queue, schedule) (rillwork_schedule_late_seconds) > 120
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The schedule {{ $labels.schedule }} of {{ $labels.queue }} is {{ $value | humanizeDuration }} late"
          description: Workers fire the ticks. Start one for this queue, or pause or delete the schedule.

      - alert: RillworkQueueUnreadable
        expr: max by (queue) (rillwork_unreadable) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.queue }} cannot be read, so its other alerts may not fire"
          description: Run `rillwork doctor` to see which key is damaged, lost or too new.

      - alert: RillworkServerUnreachable
        expr: max(rillwork_unreachable_servers) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A primary of the cluster does not answer, so its queues have no gauges
          description: The dashboard names it. Bring it back, or have its replica take over.

      - alert: RillworkMetricsMissing
        expr: absent(rillwork_workers)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No rillwork queue is being watched
          description: "`rillwork serve` is down, is not scraped, cannot reach Redis, or finds no group there."
