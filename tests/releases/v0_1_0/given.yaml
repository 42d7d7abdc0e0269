# What write.py applies first. It fills in SERVICE, and the times T+n, which are n seconds later.
retention: {max_age: 36500d, failures_max_age: 36500d, max_runs: 5000, keep_latest: 50}
pools: {warehouse: 2}
calendars:
  - name: weekends
    description: Saturdays and Sundays
    exclude: {weekdays: [sat, sun]}
  - name: business-days
    base: weekends
    timezone: America/New_York
    exclude: {holidays: US, dates: [2027-12-24], yearly: [12-31], days_of_month: [1, -1]}
  - name: maintenance
    exclude: {between: "02:00-04:00", cron: "* 0-5 * * sun"}
  - name: odd-seconds
    exclude: {cron: "1/2 * * * * *", dialect: spring}
channels:
  - {name: ops, secret: OPS_URL, at_most_every: 1h}
  - {name: broken, url: "json://SERVICE/status/500"}
  - {name: watchdog, secret: PING_URL, ping_every: 1m}
alerts:
  - {name: everything, channel: ops}
  - {name: flaky, channel: broken, group: past, failures_in_a_row: 2, when: [failed, recovered]}
  - {name: slow, channel: ops, job: open/lost, running_for: 1s, no_success_for: 26h}
jobs:
  # Every setting of a job, an action and a trigger.
  - name: Größe & "Maß"
    group: billing
    description: "Two lines,\nwith 'quotes', a \\ and 🕰"
    http:
      method: POST
      url: http://SERVICE/report?region=${{ params.region }}
      headers: {Authorization: "Bearer ${{ secrets.API_KEY }}"}
      json: {region: "${{ params.region }}", run: "${{ run.key }}", sizes: [1, 2.5, true, null]}
      follow_redirects: true
    params: {region: emea, nested: {list: [1, two]}}
    timeout: 90s
    retries: 3
    retry_delay: 1m
    recover: true
    stop_if_isolated: true
    pool: warehouse
    priority: 9
    triggers:
      - {name: month-end, cron: "0 17 L * *", timezone: America/New_York, calendar: business-days, if_excluded: previous}
      - {cron: "0 0 9 ? * 2#1 2027-2199", dialect: quartz, calendar: weekends, if_excluded: next, params: {region: apac}}
      - {cron: "0 30 2 * * *", dialect: spring, timezone: Europe/Berlin, dst_gap: skip, dst_repeat: both, misfire: skip}
      - {cron: "@weekly", jitter: 10m, paused: true}
  - name: intervals
    group: billing
    shell: {command: 'cat; echo "$REGION"', env: {REGION: emea}, stdin: "${{ run.job }}", cwd: /, program: sh}
    overlap: replace
    nodes: [new, main]
    triggers:
      - {every: 20m, between: "09:00-17:00", weekdays: mon-fri, timezone: Asia/Kolkata, calendar: maintenance}
      - {every: 3 months, starts_at: 2027-01-31 04:00, max_runs: 1000}
      - {every: 1d, misfire: run_all, misfire_limit: 2, misfire_threshold: 5m}
      - {at: 2999-01-01 09:00}
      - {delay: 12h}
  - name: body
    group: billing
    http: {method: PUT, url: "https://service.invalid/", body: "a=1", ca_file: authority.pem}
  - name: own-python
    group: billing
    python: {function: reports.digest, kwargs: {days: 7}, env: {A: b}, interpreter: /srv/shop/bin/python, cwd: /srv/shop, django_settings: shop.settings}
    paused: true
    triggers: [{every: 1h}]
  - {name: parked, group: paused, http: {url: "http://SERVICE/parked"}, triggers: [{every: 1h}]}

  # These make the history.
  - {name: function, group: past, python: {function: builtins.print, args: ["Grüße, ${{ params.to }}"]}, params: {to: all}}
  - {name: message, group: past, message: {routing_key: outbox, type: REINDEX, headers: {tenant: a}}}
  - {name: failing, group: past, shell: {command: "echo 'it broke' >&2; exit 3"}, retries: 1, retry_delay: 100ms}
  - {name: mourner, group: past, shell: {command: "true"}, triggers: [{after: past/failing, outcome: failure, same_node: true}]}
  - {name: slow, group: past, shell: {command: sleep 600}, timeout: 300ms}
  - {name: cancelled, group: past, shell: {command: sleep 600}}
  - {name: recovered, group: past, shell: {command: '[ "$TICKWELL_ATTEMPT" = 2 ] || sleep 600'}, recover: true}
  - {name: delayed, group: past, shell: {command: "true"}, triggers: [{delay: 1s, max_runs: 2}]}
  - {name: too-late, group: past, shell: {command: "true"}, triggers: [{at: 2020-02-29 12:00}]}
  - {name: backfilled, group: past, shell: {command: "true"}, triggers: [{cron: "0 0 1 1 *", ends_at: 2026-06-01}]}
  - {name: deleted, group: past, shell: {command: "true"}}
  - name: overlapping
    group: past
    shell: {command: sleep 2.5}
    overlap: skip
    triggers: [{cron: "* * * * * *", starts_at: T+8, max_runs: 2}]
  - name: excluded
    group: past
    shell: {command: "true"}
    triggers: [{every: 1s, starts_at: T+8, ends_at: T+9, calendar: odd-seconds}]
  - name: misfired
    group: past
    shell: {command: "true"}
    labels: [late]
    triggers: [{every: 1s, starts_at: T+2, ends_at: T+5, misfire: run_all, misfire_limit: 1, misfire_threshold: 1s}]

  # These have runs that are not over when the cluster goes down.
  - {name: lost, group: open, shell: {command: echo begun; sleep 600}}
  - {name: recovered, group: open, http: {url: "http://SERVICE/hold/due/recovered"}, recover: true}
  - {name: spooled, group: open, shell: {command: "until [ -e go ]; do sleep 0.05; done; echo fertig ✓"}}
  - {name: follower, group: open, http: {url: "http://SERVICE/due/follower"}, triggers: [{after: open/spooled}]}
  - {name: stranded, group: open, http: {url: "http://SERVICE/due/stranded", headers: {X-Key: "${{ secrets.API_KEY }}"}}, labels: [gpu]}
  - {name: held, group: open, http: {url: "http://SERVICE/status/503/held"}, retries: 1, retry_delay: 3s}
  - {name: patient, group: open, http: {url: "http://SERVICE/status/503"}, retries: 1, retry_delay: 36500d}
  - name: awaiting
    group: open
    remote_method: {url: "http://SERVICE", bean: billingService, method: sendInvoices, headers: {X-Team: billing}}
    await_result: true
    timeout: 36500d
