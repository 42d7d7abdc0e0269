import pytest

from jobs.exceptions import Forbidden, Invalid, NotFound
from jobs.models import Role
from jobs.operations.access import Actor
from jobs.operations.alerting import save_channels, save_rules
from jobs.operations.saving import delete_jobs
from jobs.operations.tasks import schedule_tasks
from jobs.queries.jobs import find_job
from jobs.specs.alerts import ChannelSpec, RuleSpec
from jobs.specs.task import TaskSpec
from tests.rig.jobs import ADMIN, in_seconds, save

pytestmark = pytest.mark.django_db

EDITOR_OF_OPS = Actor("ana", "test", ((Role.EDITOR, "ops"),))


def refusal(kind, attempt, *arguments, **options):
    with pytest.raises(kind) as caught:
        attempt(*arguments, **options)
    return str(caught.value)


def test_a_job_is_found_by_its_key_its_bare_name_or_its_name_in_a_group():
    plain, grouped = save("tidy"), save("tidy", group="ops")

    assert find_job(ADMIN, "tidy") == plain
    assert find_job(EDITOR_OF_OPS, "ops/tidy") == grouped
    assert find_job(EDITOR_OF_OPS, "tidy", group="ops") == grouped


def test_a_deleted_job_is_found_only_on_request_and_never_suggested():
    delete_jobs(ADMIN, [job := save("tidy")])

    assert find_job(ADMIN, "tidy", include_deleted=True) == job
    assert refusal(NotFound, find_job, ADMIN, "tidy") == "there is no job default/tidy"
    assert "mean" not in refusal(NotFound, find_job, ADMIN, "tidi", include_deleted=True)


def test_the_hint_has_the_group_however_the_job_was_named():
    save("tidy", group="ops")

    assert refusal(NotFound, find_job, EDITOR_OF_OPS, "ops/tidi").endswith("mean 'ops/tidy'?")
    assert refusal(NotFound, find_job, EDITOR_OF_OPS, "tidi", group="ops").endswith("'ops/tidy'?")


def test_a_group_that_the_actor_cannot_view_answers_alike_for_every_name():
    save("wages", group="payroll")

    names = ("payroll/wages", "payroll/wage", "payroll/other")
    answers = {refusal(Forbidden, find_job, EDITOR_OF_OPS, name) for name in names}

    assert answers == {"this needs the viewer role for the group payroll"}


def schedule_a_task(actor, job):
    schedule_tasks(actor, [TaskSpec(job=job, at=in_seconds(60))])


def save_a_rule(actor, job):
    save_channels(ADMIN, [ChannelSpec(name="chat", url="json://127.0.0.1/hook")])
    save_rules(actor, [RuleSpec(name="rule", channel="chat", job=job)])


@pytest.mark.parametrize("ask", [find_job, schedule_a_task, save_a_rule])
def test_the_hint_names_only_a_job_that_the_actor_can_view(ask):
    save("monthly-wages", group="payroll")

    to_admin = refusal((NotFound, Invalid), ask, ADMIN, "ops/monthly-wages")
    to_editor = refusal((NotFound, Invalid), ask, EDITOR_OF_OPS, "ops/monthly-wages")

    assert to_admin.endswith("did you mean 'payroll/monthly-wages'?")
    assert to_editor.endswith("there is no job ops/monthly-wages")


def test_a_rule_does_not_reveal_whether_another_groups_job_exists():
    save("wages", group="payroll")

    names = ("payroll/wages", "payroll/wage")
    answers = {refusal(Forbidden, save_a_rule, EDITOR_OF_OPS, name) for name in names}

    assert answers == {"this needs the editor role for the group payroll"}
