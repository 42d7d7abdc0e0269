from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from jobs.exceptions import Conflict, Forbidden, Invalid
from jobs.models import AuditEntry, Job, Role, Run, Secret
from jobs.operations.access import Actor
from jobs.operations.saving import save_jobs
from jobs.operations.secrets import delete_secrets, set_secret
from jobs.operations.tasks import cancel_each, schedule_tasks
from jobs.specs.task import TaskSpec
from scheduler_site.management import preflight
from scheduler_site.models import KeyFingerprint
from tests.rig.jobs import ADMIN, ended, outcome, save, spec, start
from tests.rig.waiting import wait_for

VALUE = "hunter2/&x"
TOKEN = "${{ secrets.TOKEN }}"


def test_a_secret_reaches_the_job_and_nothing_that_is_stored_or_logged(nodes, target, tickwell):
    assert tickwell("secret", "set", "TOKEN", input=f"{VALUE}\n").returncode == 0
    set_secret(ADMIN, "HOOK", f"{target.url}/hook/T0KEN?a=b")
    node = nodes.start("a")

    call = outcome("a", http={"url": f"{target.url}/?key={TOKEN}", "headers": {"X-Key": TOKEN}})
    hook = outcome("b", http="${{ secrets.HOOK }}")
    shell = outcome("c", shell={"command": "echo is $T", "env": {"T": TOKEN}})
    python = outcome("d", python={"function": "builtins.int", "args": [TOKEN]})

    assert [sent.path for sent in target.calls] == ["/?key=hunter2%2F%26x", "/hook/T0KEN?a=b"]
    assert target.calls[0].headers["x-key"] == VALUE
    assert (call.command, hook.command) == (f"GET {target.url}/?key=***", "GET ***")
    assert shell.output == "is ***\n"
    assert python.reason == "ValueError: invalid literal for int() with base 10: '***'"
    stored = [list(model.objects.values()) for model in (Run, Job, Secret, AuditEntry)]
    assert "hunter2" not in f"{stored}{node.log}{tickwell('export').stdout}"


def test_a_param_cannot_send_a_secret_elsewhere(nodes, target):
    set_secret(ADMIN, "TOKEN", VALUE)
    headers = {"X-Key": TOKEN}
    for url in (
        "http://${{ params.a }}/",
        "http://api.${{params.a}}.test/",
        "http://api.test${{ params.a }}",
        "http://api.test:${{ params.a }}/",
    ):
        with pytest.raises(Invalid, match="a param can't choose the host"):
            spec(http={"url": url, "headers": headers})
    with pytest.raises(Invalid, match="a param can't choose the host"):
        spec(
            remote_method={
                "url": "http://${{ params.a }}",
                "bean": "b",
                "method": "m",
                "headers": headers,
            }
        )

    nodes.start("a")
    job = save(http={"url": target.url + "/reports/${{ params.a }}/run", "headers": headers})
    assert ended(start(job, a="..")).reason == "a value in the URL's path can't be . or .."


def test_only_an_admin_uses_a_secret_and_it_must_exist(db):
    job = spec(http={"url": "http://127.0.0.1:1", "body": TOKEN})
    with pytest.raises(Invalid, match=r"http\.body: there is no secret 'TOKEN'"):
        save_jobs(ADMIN, [job])
    secret = set_secret(ADMIN, "TOKEN", VALUE)
    editor = Actor("erin", "tests", ((Role.EDITOR, ""),))

    with pytest.raises(Forbidden):
        save_jobs(editor, [job])
    with pytest.raises(Forbidden):
        set_secret(editor, "TOKEN", "mine")
    save_jobs(ADMIN, [job])
    with pytest.raises(Conflict, match="default/job uses the secret TOKEN"):
        delete_secrets(ADMIN, [secret])


def test_the_key_is_rotated_with_the_secrets_whole(nodes, tickwell, tickwell_env):
    KeyFingerprint.objects.update_or_create({"digest": preflight.key_fingerprint()})
    set_secret(ADMIN, "TOKEN", VALUE)
    new = {"TICKWELL_SECRET_KEY": "a new key"}
    both = new | {"TICKWELL_OLD_SECRET_KEY": tickwell_env["TICKWELL_SECRET_KEY"]}
    assert tickwell("jobs", env=new).returncode == 1

    assert tickwell("secret", "rotate", env=both).returncode == 0

    assert "not the one" in tickwell("jobs").stderr
    nodes.start("a", env=new)
    check = {"command": f"[ $T = '{VALUE}' ]", "env": {"T": TOKEN}}
    assert outcome(shell=check).state == "succeeded"


@pytest.mark.parametrize(
    "typed",
    [
        {"headers": {"X-Key": "hunter2"}},
        {"headers": {"X-Key": "${{ params.token }}"}},
        {"json": {"password": "hunter2"}},
        {"url": "http://${{ params.host }}/?key=hunter2"},
        {"url": "http://ann:hunter2@${{ params.host }}/"},
    ],
)
def test_a_param_cannot_send_a_typed_credential_to_another_host(typed):
    harmless = {"url": "http://${{ params.host }}/", "headers": {"Accept": "text/plain"}}
    spec(http=harmless)
    spec(remote_method={"url": harmless["url"], "bean": "b", "method": "m"})

    with pytest.raises(Invalid, match="a param can't choose the host"):
        spec(http=harmless | typed)


def task_with(placeholder):
    call = {"url": "http://127.0.0.1:1/", "headers": {"X-Key": placeholder}}
    return schedule_tasks(ADMIN, [TaskSpec.parse({"at": "2100-01-01", "key": "k", "http": call})])


def test_a_secret_stays_while_a_task_waits_for_it(db):
    shorter, needed = (set_secret(ADMIN, name, VALUE) for name in ("TOK", "TOKEN"))
    tasks = task_with(TOKEN)
    with pytest.raises(Conflict, match="the task default/k uses the secret TOKEN"):
        delete_secrets(ADMIN, [needed])
    delete_secrets(ADMIN, [shorter])
    cancel_each(ADMIN, tasks)
    delete_secrets(ADMIN, [needed])
    assert not Secret.objects.exists()


def test_a_task_cannot_name_a_secret_that_is_not_there(db):
    set_secret(ADMIN, "TOKENS", VALUE)
    with pytest.raises(Invalid, match="there is no secret 'TOKEN'; did you mean 'TOKENS'"):
        task_with(TOKEN)


def test_a_deletion_sees_a_task_that_is_being_made(transactional_db):
    task_with("plain")  # The group's first task takes the edit lock, which would hide the race.
    secret = set_secret(ADMIN, "TOKEN", VALUE)

    def delete():
        try:
            delete_secrets(ADMIN, [secret])
        finally:
            connection.close()

    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    with ThreadPoolExecutor() as pool, transaction.atomic():
        task_with(TOKEN)
        deletion = pool.submit(delete)
        wait_for(lambda: deletion.done() or is_waiting(), "the deletion ends or waits")
    assert isinstance(deletion.exception(), Conflict)
