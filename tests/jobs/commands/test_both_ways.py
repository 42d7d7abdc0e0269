"""What commands do alike on a database and over HTTP, and what lets them start quickly."""

import io
import json
import subprocess
import sys

import pytest
from django.core.management import get_commands, load_command_class

from jobs.exceptions import Invalid, NotFound, Refusal
from jobs.management import api, arguments
from jobs.management.base import PlainCommand
from jobs.models import Job, Run, Secret, State, Token
from jobs.operations.tokens import TokenSpec
from jobs.queries.names import every_kind
from jobs.queries.tasks import TASK_STATES
from scheduler_site.management.catalogue import product_commands
from scheduler_site.management.entry import UNLISTED
from tests.jobs.workflows.driving import opened, play, step
from tests.rig.api import Caller
from tests.rig.engine import node
from tests.rig.jobs import save, start


def test_the_choices_are_those_of_the_models():
    assert [*arguments.RUN_STATES] == State.values
    assert [*arguments.TASK_STATES] == TASK_STATES
    assert {*arguments.TOKEN_ROLES} == {
        *TokenSpec.model_json_schema()["properties"]["role"]["enum"]
    }
    assert [*arguments.KINDS_OF_NAME] == every_kind()


def test_the_catalogue_says_what_importing_each_command_would():
    for name, listed in product_commands().items():
        command = load_command_class(get_commands()[name], name)
        assert name in UNLISTED or listed.summary == command.help.partition("\n")[0]
        assert not (listed.needs_django and isinstance(command, PlainCommand)), name


def test_no_plain_command_loads_djangos_settings_or_a_database_driver():
    modules = [
        listed.module
        for name, listed in product_commands().items()
        if isinstance(load_command_class(get_commands()[name], name), PlainCommand)
    ]
    script = f"""
import sys, scheduler_site.management.entry, jobs.management.remote, {", ".join(modules)}
print(sorted({{"django.conf", "psycopg", "rich"}} & set(sys.modules)))"""
    assert len(modules) > 25
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_every_view_and_link_loads_with_a_commands_settings(tickwell_env):
    script = """
from scheduler_site.management import with_django
with_django.local_transport()
from django.urls import reverse
print(reverse("api:list_jobs"), reverse("cluster"))"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=tickwell_env, text=True)
    assert printed == "/api/v1/jobs /cluster/\n"


@pytest.mark.parametrize("name", ["50% a+b?c#d&e", "café ☕", "%2F", "runs", "status"])
def test_any_name_reaches_its_own_job(command, name):
    save(name, group=name), save("other", group=name)

    run = int(command("run", f"{name}/{name}"))

    assert [r["id"] for r in json.loads(command("runs", "--json", f"--job={name}/{name}"))] == [run]
    assert command("delete", f"{name}/{name}") == f"Deleted {name}/{name}.\n"
    assert [job.name for job in Job.objects.all()] == ["other"]


@pytest.mark.parametrize(
    "given",
    [
        ["delete", "default/job/x"],
        ["delete", ""],
        ["delete", "../job"],
        ["runs", "--job", ""],
        ["audit", "--job", "absent"],
        ["drain", "a/undrain"],
        ["secret", "delete", ".."],
        ["move", "", "--to", "2100-01-01"],
        ["move", "k", "--group", "", "--to", "2100-01-01"],
    ],
)
def test_a_name_that_nothing_has_addresses_nothing_else(command, given):
    save()
    with pytest.raises(NotFound, match=r"there is no|has no task"):
        command(*given)


def test_a_list_goes_on_through_pages_and_warns_once(call, capsys, monkeypatch):
    monkeypatch.setattr(api, "LARGEST_PAGE", 2)
    runs = [start(save(name)).pk for name in "abcde"]

    call("jobs", "--group=default", "--group=absent", "--json")
    printed, remarks = capsys.readouterr()
    call("runs", "--limit=3", "--json")

    assert [job["name"] for job in json.loads(printed)] == [*"abcde"]
    assert remarks.count("Warning") == 1
    assert [run["id"] for run in json.loads(capsys.readouterr().out)] == runs[:1:-1]


def test_the_runs_of_a_groups_tasks_can_be_listed(command):
    task = {"at": "2020-01-01", "key": "k", "http": {"url": "http://127.0.0.1:1/"}}
    assert Caller().post("tasks", task).status_code == 201
    assert "default/(task k)" in command("runs", "--job", "(tasks)")


def test_resume_says_what_still_holds_the_job(call, capsys):
    save()
    call("pause", "--all"), call("pause", "--group=default")
    capsys.readouterr()

    call("resume", "job")

    assert capsys.readouterr() == (
        "Resumed default/job.\n",
        "But the cluster and the group default are still paused.\n",
    )


def test_a_secret_is_set_listed_and_deleted(command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("héllo\n"))
    assert command("secret", "set", "KEY") == "Set the secret KEY.\n"
    assert (Secret.objects.get(name="KEY").reveal(), command("secret", "list")) == (
        "héllo",
        "KEY\n",
    )

    monkeypatch.setattr(sys, "stdin", io.StringIO("not UTF-8: \udcff"))
    with pytest.raises(Invalid, match=r"^value: "):
        command("secret", "set", "KEY")
    with pytest.raises(Refusal, match=r"^name: "):
        command("secret", "set", "a/b")
    command("secret", "delete", "KEY")
    with pytest.raises(NotFound, match="there is no secret 'KEY'"):
        command("secret", "delete", "KEY")


def test_tokens_are_made_and_all_of_a_name_are_revoked(command):
    made = [command("token", "ci", "--role=viewer", "--expires=1h").strip() for _ in range(2)]
    assert {Token.digest_of(token) for token in made} == {
        token.digest for token in Token.objects.filter(name="ci", expires_at__isnull=False)
    }

    command("token", "ci", "--revoke")

    assert not Token.objects.filter(name="ci", revoked_at=None).exists()
    with pytest.raises(NotFound, match="there is no token 'ci' to revoke"):
        command("token", "ci", "--revoke")


def test_a_steps_output_hides_credentials_from_a_viewer(transactional_db):
    run = opened(
        a := node("a"), step("one", shell={"command": "true"}), params={"token": "typed-credential"}
    )
    play(a)
    Run.objects.filter(parent=run).update(output="typed-credential")

    seen = [Caller(role).get(f"runs/{run.pk}/step?name=one").json() for role in ("viewer", "admin")]

    assert ["typed-credential" in news["output"] for news in seen] == [False, True]
