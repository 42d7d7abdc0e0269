# Every web server reports the whole cluster, so these take the largest value and never a sum.
groups:
  - name: tickwell
    rules:
      - alert: TickwellUnreachable
        expr: absent(tickwell_has_leader)
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No web server gives metrics, or the database is down."}
      - alert: TickwellHasNoLeader
        expr: max(tickwell_has_leader) == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: No node plans runs or sends alerts.}
      - alert: TickwellHasNoWorker
        expr: max(tickwell_workers) == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: No node takes runs.}
      - alert: TickwellPlanningIsBehind
        expr: max(tickwell_planning_lag_seconds) > 30 or max(tickwell_triggers_broken) > 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: Due slots are not being turned into runs.}
      - alert: TickwellNodeIsDead
        expr: max(tickwell_nodes{state="dead"}) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: A node died and has not been started again.}
      - alert: TickwellNodeIsDrained
        expr: max(tickwell_nodes{state="draining"}) > 0
        for: 4h
        labels: {severity: ticket}
        annotations: {summary: A node has taken no runs for four hours.}
      - alert: TickwellRunHasHung
        expr: max(tickwell_runs_hung) > 0
        for: 1m
        labels: {severity: ticket}
        annotations: {summary: "A run seems to have hung, and its job's slots can't start."}
      - alert: TickwellRunsStartLate
        expr: |
          histogram_quantile(0.99, max by (le) (rate(tickwell_run_lateness_seconds_bucket[10m]))) > 16
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: More than one run in a hundred starts over 16 s late.}
      - alert: TickwellRunsAreLostOrMissed
        expr: max by (state) (increase(tickwell_runs_total{state=~"lost|missed|expired"}[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "Runs were {{ $labels.state }} in the last 15 minutes."}
      - alert: TickwellJobsAreFailing
        expr: max by (group) (tickwell_jobs_failing) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Jobs of the group {{ $labels.group }} are failing."}
      - alert: TickwellChannelIsFailing
        expr: max(tickwell_channels_failing) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: Tickwell's own alerts are not getting through.}
      - alert: TickwellIsPaused
        expr: max(tickwell_paused) == 1
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: The whole cluster has been paused for an hour.}
  - name: tickwell-jobs
    rules:
      - alert: TickwellJobKeepsFailing
        expr: |
          max by (group, name) (tickwell_job_failures_in_a_row) >= 3
          unless on (group, name) tickwell_job_paused == 1
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.group }}/{{ $labels.name }} has failed {{ $value }} times in a row."}
      - alert: TickwellJobIsSlowerThanUsual
        expr: |
          max by (group, name) (tickwell_job_last_duration_seconds) > 60
          and max by (group, name) (tickwell_job_last_duration_seconds)
            > 3 * max by (group, name) (quantile_over_time(0.5, tickwell_job_last_duration_seconds[7d]))
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.group }}/{{ $labels.name }} took over three times as long as usual."}
      - alert: TickwellJobsAreLeftOut
        expr: |
          sum(max by (state) (tickwell_jobs)) - count(max by (group, name) (tickwell_job_paused)) > 0
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "No scrape names {{ $value }} jobs. Raise TICKWELL_METRICS_JOBS, or scrape by group."}
      # Copy these three for each job that matters, in place of db/backup. Every job that a scrape
      # names has tickwell_job_paused, so the first two judge only a job that they can see.
      - alert: TickwellBackupIsStale
        expr: |
          max by (group, name) (tickwell_job_paused{group="db", name="backup"})
          unless on (group, name) time() - tickwell_job_last_success_timestamp_seconds < 26 * 3600
        for: 10m
        labels: {severity: page}
        annotations: {summary: db/backup has not succeeded for 26 hours.}
      - alert: TickwellBackupIsNotScheduled
        expr: |
          max by (group, name) (tickwell_job_paused{group="db", name="backup"})
          unless on (group, name) tickwell_job_next_run_timestamp_seconds
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: db/backup has no next run.}
      - alert: TickwellBackupHasNoMetrics
        expr: absent(tickwell_job_paused{group="db", name="backup"})
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "db/backup is gone, or no scrape names it."}
