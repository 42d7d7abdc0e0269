"""The OpenAPI document against the API itself. No node runs, so no generated job ever does."""

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.rig.api import Caller
from tests.site.access import world

EXAMPLES = 25
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def api(db):
    caller = Caller()
    caller.document = caller.get("openapi.json").json()
    return caller


@pytest.fixture
def application(api):
    """A request must leave the test's transaction open. Django's test client would undo this."""
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield get_wsgi_application()
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def rows_that_exist(path, ids):
    """Generated names would find nothing, and test only the 404."""
    resource = path.split("/")[3]
    name = {"jobs": "wages", "calendars": "work", "pools": "db", "nodes": "a", "secrets": "KEY"}
    name |= {"users": "ann", "channels": "spare", "alerts": "late"}
    number = ids["token" if resource == "tokens" else "run"]
    given = {"group": "payroll", "id": number, "position": 0, "kind": "crontab"}
    return given | {"name": name.get(resource, "new")}


@pytest.mark.slow
@pytest.mark.parametrize("mode", GenerationMode)
def test_schemathesis_finds_no_server_error_and_no_mismatch(api, application, mode):
    ids = world.build()
    schema = schemathesis.openapi.from_dict(api.document)
    schema.validate()
    schema.app, headers = application, {"Authorization": f"Bearer {api.token}"}
    statuses, failures = set(), []

    def probe(operation):
        @seed(1)
        @settings(
            max_examples=EXAMPLES,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode), st.booleans())
        def run(case, is_aimed):
            if is_aimed and case.path_parameters:
                real = rows_that_exist(operation.path, ids)
                case.path_parameters = {k: real.get(k, v) for k, v in case.path_parameters.items()}
            with transaction.atomic():
                response = case.call(headers=headers)
                transaction.set_rollback(True)
            statuses.add(response.status_code)
            case.validate_response(response, checks=CHECKS)

        run()

    for result in schema.get_all_operations():
        operation = result.ok()
        if mode is GenerationMode.POSITIVE or list(operation.iter_parameters()) or operation.body:
            try:
                probe(operation)
            except (Exception, BaseExceptionGroup) as failure:
                failures.append(f"{operation.label}: {failure}")
    assert not failures, "\n".join(failures)
    assert statuses >= ({200, 201, 204, 404, 422} if mode is GenerationMode.POSITIVE else {422})
