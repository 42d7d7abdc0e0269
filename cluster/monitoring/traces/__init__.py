"""Sending each run that has ended as an OpenTelemetry span.

The leader makes the spans from the history, in a thread of its housekeeping process. So no run
waits for a collector or shares a process with the exporter, a run whose node died has a span too,
and what a collector missed while it was away is sent when it is back. `jobs/tracing/` has the ids.

    sender.py     Which runs are still to be sent, and the loop that sends them
    spans.py      A run as a span
    collector.py  The receiver, and why it has not taken them

Only a node with tracing on imports these.
"""
