"""A Django project's task continues the trace in which it was enqueued."""

import json
from contextlib import closing
from unittest.mock import patch

import pytest
from opentelemetry.trace import NonRecordingSpan, use_span

from jobs.tracing.sampling import context_of
from tests.client.project import Project
from tests.rig.stack import running_stack
from tests.rig.traces import CALLER, REQUEST, TRACE, Collector
from tests.rig.waiting import wait_for
from tickwell_client import Client

pytestmark = pytest.mark.slow


def test_through_the_client_the_back_end_and_the_sweep(tmp_path, other_database):
    with (
        closing(Collector()) as collector,
        patch.dict("os.environ", collector.env),
        other_database() as database,
        running_stack(tmp_path) as stack,
    ):
        project = Project("django-5", database)
        project.migrate()
        access = {"TICKWELL_URL": stack.url, "TICKWELL_TOKEN": stack.token("admin")}
        with project.console(TRACEPARENT=REQUEST) as with_no_address:
            with_no_address("write.enqueue('swept').id")
        stack.command("apply", "-", stdin=json.dumps({"apps": [project.as_app()]}))
        with project.console(**access, TRACEPARENT=REQUEST) as shop:
            shop("ended(echo.enqueue()).id")
        with use_span(NonRecordingSpan(context_of(REQUEST))):
            Client(*access.values()).schedule(shell={"command": "true"})
        wait_for(lambda: len(collector.spans) == 3, "their spans arrive", 60)

    assert {span.name: (span.trace, span.parent, span.error) for span in collector.spans} == {
        "shop/(tasks) shop.tasks.write": (TRACE, CALLER, ""),
        "shop/(tasks) shop.tasks.echo": (TRACE, CALLER, ""),
        "default/(tasks)": (TRACE, CALLER, ""),
    }
