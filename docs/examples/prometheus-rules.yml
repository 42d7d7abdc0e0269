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
