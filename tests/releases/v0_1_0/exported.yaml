pools:
  warehouse: 2
calendars:
- name: business-days
  base: weekends
  exclude:
    dates:
    - '2027-12-24'
    days_of_month:
    - -1
    - 1
    holidays: US
    yearly:
    - 12-31
  timezone: America/New_York
- name: maintenance
  exclude:
    between: 02:00-04:00
    cron: '* 0-5 * * sun'
    dialect: unix
- name: odd-seconds
  exclude:
    cron: 1/2 * * * * *
    dialect: spring
- name: weekends
  description: Saturdays and Sundays
  exclude:
    weekdays:
    - sat
    - sun
retention:
  max_age: 36500d
  max_runs: 5000
  failures_max_age: 36500d
  keep_latest: 50
channels:
- name: broken
- name: ops
  secret: OPS_URL
  at_most_every: 1h
- name: watchdog
  secret: PING_URL
  ping_every: 1m
alerts:
- name: everything
  channel: ops
  when:
  - failed
  - recovered
  - lost
  - missed
  - node_dead
  - takeover
- name: flaky
  channel: broken
  group: past
  when:
  - failed
  - recovered
  failures_in_a_row: 2
- name: slow
  channel: ops
  job: open/lost
  running_for: 1s
  no_success_for: 26h
jobs:
- name: Größe & "Maß"
  group: billing
  description: "Two lines,\nwith 'quotes', a \\ and \U0001F570"
  http:
    follow_redirects: true
    headers:
      Authorization: Bearer ${{ secrets.API_KEY }}
    json:
      region: ${{ params.region }}
      run: ${{ run.key }}
      sizes:
      - 1
      - 2.5
      - true
      - null
    method: POST
    url: http://127.0.0.1:42611/report?region=${{ params.region }}
  params:
    nested:
      list:
      - 1
      - two
    region: emea
  timeout: 90s
  stop_if_isolated: true
  triggers:
  - cron: 0 17 L * *
    calendar: business-days
    dialect: unix
    if_excluded: previous
    name: month-end
    timezone: America/New_York
  - cron: 0 0 9 ? * 2#1 2027-2199
    calendar: weekends
    dialect: quartz
    if_excluded: next
    params:
      region: apac
  - cron: 0 30 2 * * *
    dialect: spring
    dst_gap: skip
    dst_repeat: both
    misfire: skip
    timezone: Europe/Berlin
  - cron: '@weekly'
    dialect: unix
    jitter: 10m
    paused: true
  recover: true
  retries: 3
  retry_delay: 1m
  pool: warehouse
  priority: 9
- name: body
  group: billing
  http:
    body: a=1
    ca_file: authority.pem
    method: PUT
    url: https://service.invalid/
- name: intervals
  group: billing
  shell:
    command: cat; echo "$REGION"
    cwd: /
    env:
      REGION: emea
    program: sh
    stdin: ${{ run.job }}
  triggers:
  - every: 20m
    between: 09:00-17:00
    calendar: maintenance
    timezone: Asia/Kolkata
    weekdays:
    - mon
    - tue
    - wed
    - thu
    - fri
  - every: 3 months
    max_runs: 1000
    starts_at: '2027-01-31T04:00:00Z'
  - every: 1 day
    misfire: run_all
    misfire_limit: 2
    misfire_threshold: 5m
  - at: '2999-01-01T09:00:00Z'
  - delay: 12h
  overlap: replace
  nodes:
  - new
  - main
- name: own-python
  group: billing
  python:
    cwd: /srv/shop
    django_settings: shop.settings
    env:
      A: b
    function: reports.digest
    interpreter: /srv/shop/bin/python
    kwargs:
      days: 7
  triggers:
  - every: 1h
  paused: true
- name: at
  http:
    url: http://127.0.0.1:42611/due/at
  triggers:
  - at: '2027-01-02T18:23:13Z'
- name: cron
  http:
    url: http://127.0.0.1:42611/due/cron
  triggers:
  - cron: '*/6 * * * * *'
    dialect: spring
    ends_at: '2027-01-02T18:23:15Z'
    misfire: run_all
    misfire_threshold: 1s
    starts_at: '2027-01-02T18:22:57Z'
    timezone: Asia/Tokyo
- name: delay
  http:
    url: http://127.0.0.1:42611/due/delay
  triggers:
  - delay: 24s
    max_runs: 1
- name: every
  http:
    url: http://127.0.0.1:42611/due/every
  triggers:
  - every: 6s
    ends_at: '2027-01-02T18:23:15Z'
    misfire: run_all
    misfire_threshold: 1s
    starts_at: '2027-01-02T18:22:57Z'
- name: jitter
  http:
    url: http://127.0.0.1:42611/due/jitter
  triggers:
  - every: 6s
    ends_at: '2027-01-02T18:23:15Z'
    jitter: 3s
    misfire: run_all
    misfire_threshold: 1s
    starts_at: '2027-01-02T18:22:57Z'
- name: tick
  http:
    url: http://127.0.0.1:42611/tick
  triggers:
  - cron: '*/2 * * * * *'
    dialect: spring
- name: awaiting
  group: open
  remote_method:
    bean: billingService
    headers:
      X-Team: billing
    method: sendInvoices
    url: http://127.0.0.1:42611
  timeout: 36500d
  await_result: true
- name: follower
  group: open
  http:
    url: http://127.0.0.1:42611/due/follower
  triggers:
  - after: open/spooled
- name: held
  group: open
  http:
    url: http://127.0.0.1:42611/status/503/held
  retries: 1
  retry_delay: 3s
  paused: true
- name: lost
  group: open
  shell:
    command: echo begun; sleep 600
- name: patient
  group: open
  http:
    url: http://127.0.0.1:42611/status/503
  retries: 1
  retry_delay: 36500d
- name: recovered
  group: open
  http:
    url: http://127.0.0.1:42611/hold/due/recovered
  recover: true
- name: spooled
  group: open
  shell:
    command: until [ -e go ]; do sleep 0.05; done; echo fertig ✓
- name: stranded
  group: open
  http:
    headers:
      X-Key: ${{ secrets.API_KEY }}
    url: http://127.0.0.1:42611/due/stranded
  labels:
  - gpu
- name: backfilled
  group: past
  shell:
    command: 'true'
  triggers:
  - cron: 0 0 1 1 *
    dialect: unix
    ends_at: '2026-06-01T00:00:00Z'
- name: cancelled
  group: past
  shell:
    command: sleep 600
- name: delayed
  group: past
  shell:
    command: 'true'
  triggers:
  - delay: 1s
    max_runs: 2
- name: excluded
  group: past
  shell:
    command: 'true'
  triggers:
  - every: 1s
    calendar: odd-seconds
    ends_at: '2027-01-02T18:22:35Z'
    starts_at: '2027-01-02T18:22:34Z'
- name: failing
  group: past
  shell:
    command: echo 'it broke' >&2; exit 3
  retries: 1
  retry_delay: 100ms
- name: function
  group: past
  python:
    args:
    - Grüße, ${{ params.to }}
    function: builtins.print
  params:
    to: all
- name: message
  group: past
  message:
    headers:
      tenant: a
    routing_key: outbox
    type: REINDEX
- name: misfired
  group: past
  shell:
    command: 'true'
  triggers:
  - every: 1s
    ends_at: '2027-01-02T18:22:31Z'
    misfire: run_all
    misfire_limit: 1
    misfire_threshold: 1s
    starts_at: '2027-01-02T18:22:28Z'
  labels:
  - late
- name: mourner
  group: past
  shell:
    command: 'true'
  triggers:
  - after: past/failing
    outcome: failure
    same_node: true
- name: overlapping
  group: past
  shell:
    command: sleep 2.5
  triggers:
  - cron: '* * * * * *'
    dialect: spring
    max_runs: 2
    starts_at: '2027-01-02T18:22:34Z'
  overlap: skip
- name: recovered
  group: past
  shell:
    command: '[ "$TICKWELL_ATTEMPT" = 2 ] || sleep 600'
  recover: true
- name: slow
  group: past
  shell:
    command: sleep 600
  timeout: 300ms
- name: too-late
  group: past
  shell:
    command: 'true'
  triggers:
  - at: '2020-02-29T12:00:00Z'
- name: parked
  group: paused
  http:
    url: http://127.0.0.1:42611/parked
  triggers:
  - every: 1h
