"""Django's Tasks API through a real web server and node, on Django 6 and with the backport."""

import json
from contextlib import ExitStack

import psutil
import pytest

from jobs.actions.outputs import LARGEST_OUTPUTS
from tests.client.project import Project, ProjectError
from tests.rig.processes import is_running
from tests.rig.proxy import Proxy
from tests.rig.stack import running_stack
from tests.rig.waiting import wait_for
from tickwell_client import Client

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("stack")) as stack:
        token = stack.token("editor", "--group", "shop")
        stack.access = {"TICKWELL_URL": stack.url, "TICKWELL_TOKEN": token}
        stack.client = Client(stack.url, token)
        yield stack


@pytest.fixture(scope="module", params=["django-5", "django-6"])
def project(request, stack, other_database):
    with other_database() as database:
        project = Project(request.param, database, app=request.param)
        project.migrate()
        app = project.as_app(env=project.env | stack.access)
        stack.command("apply", "-", stdin=json.dumps({"apps": [app]}))
        yield project
        on_no_node = app | {"labels": ["none"]}  # Its database is about to go.
        stack.command("apply", "-", stdin=json.dumps({"apps": [on_no_node]}))


@pytest.fixture(scope="module")
def shop(project, stack):
    with project.console(**stack.access) as console:
        yield console


def test_arguments_are_literal_and_the_result_has_all_that_django_promises(shop):
    args = ["${{ secrets.KEY }} ${{", "Zoë \U0001f600", 2**70, 0.1, [None, {"b": 1, "a": True}]]
    result = shop(f"""
        first = echo.enqueue(*{args!r}, key="${{{{ run.id }}}}")
        assert (first.status, first.attempts, first.started_at) == ("READY", 0, None)
        ended(first)
        r = echo.get_result(first.id)
        assert r == first and r.task is echo
        assert r.enqueued_at <= r.started_at == r.last_attempted_at <= r.finished_at
        r.status, r.return_value, r.args, r.errors, r.attempts
    """)
    assert result == ["SUCCESSFUL", [args, {"key": "${{ run.id }}"}], args, [], 1]


def test_a_rollback_runs_nothing_and_a_task_waits_for_the_commit(shop, project):
    shop("""
        with transaction.atomic():
            gone = write.enqueue("commit: rolled back")
            transaction.set_rollback(True)
        with transaction.atomic():
            with transaction.atomic():
                write.enqueue("commit: savepoint")
                transaction.set_rollback(True)
            kept = write.enqueue("commit: kept")
            sender.sender.finish()
            assert write.get_result(kept.id).status == "READY"
        ended(kept).id
    """)
    assert project.notes("commit") == ["commit: kept"]
    wait_for(lambda: not project.outbox(), "its row is deleted")
    for key in ("gone.id", "''", "'..'", "'a\\0/b'", "'x' * 999"):
        with pytest.raises(ProjectError, match="TaskResultDoesNotExist"):
            shop(f"write.get_result({key})")
    with pytest.raises(ProjectError, match="TaskResultMismatch"):
        shop("echo.get_result(kept.id)")


def test_a_retry_has_its_context_and_keeps_the_first_error(shop):
    value, expected, [(kind, traceback)], attempts = shop("""
        at = timezone.now() + timedelta(seconds=0.3)
        r = fail_at_first.using(queue_name="retried", priority=-7, run_after=at).enqueue()
        again = fail_at_first.get_result(ended(r).id)
        assert again.task == r.task and at <= r.started_at < r.last_attempted_at
        expected = [r.id, "RUNNING", "retried", -7, r.enqueued_at.isoformat(), at.isoformat()]
        r.return_value, expected, errors(r), r.attempts
    """)
    assert (value, kind, attempts) == (expected, "KeyError", 2)
    assert 'raise KeyError("not yet")' in traceback


def test_async_functions_are_enqueued_and_run(shop, project):
    assert shop("ended(asyncio.run(write_async.aenqueue('async'))).return_value") == "async"
    assert project.notes("async") == ["async"]


def test_priorities_are_shifted_and_a_cancelled_task_has_failed(shop, project, stack):
    keys = shop("""
        later = write.using(run_after=timezone.now() + timedelta(days=1))
        keys = [later.using(priority=p).enqueue("never").id for p in (-100, 0, 100)]
        sender.sender.finish() or keys
    """)
    sent = [stack.client.get_task(key, app=project.app).data["definition"] for key in keys]
    assert [each["priority"] for each in sent] == [-95, 5, 105]
    assert stack.client.cancel_many(keys, app=project.app) == {}
    status, [(kind, words)] = shop("r = write.get_result(keys[0]); r.status, errors(r)")
    assert (status, kind) == ("FAILED", "TaskStopped")
    assert words.endswith("cancelled by token editor")


def test_the_signals_are_sent_as_by_djangos_own_back_ends(shop, project):
    for task, ending in ("echo", "SUCCESSFUL None"), ("give_a_set", "FAILED TypeError"):
        key = shop(f"ended({task}.enqueue('watched')).id")
        assert sorted(project.notes(key)) == [
            f"{key} task_enqueued Backend READY None",
            f"{key} task_finished Backend {ending}",
            f"{key} task_started Backend RUNNING None",
        ]


def test_a_timeout_and_a_value_that_is_not_json_are_failures(shop, tmp_path):
    slow = f"write_and_wait.using(queue_name='brief').enqueue('slow', '{tmp_path}/never')"
    [(kind, words)] = shop(f"errors(ended({slow}))")
    assert (kind, words.partition(":")[0]) == ("TaskStopped", "timed_out")
    assert shop("errors(ended(give_a_set.enqueue()))")[0][0] == "TypeError"


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("sys.exit(0)", "SystemExit"),
        ("float('nan')", "ValueError"),
        ("chr(0xD800)", "UnicodeEncodeError"),
        ("'é' * 131_072", "ValueError"),
    ],
)
def test_an_atomic_task_has_failed_exactly_if_it_was_rolled_back(shop, project, code, kind):
    task = "write_and_give.using(queue_name='atomic')"
    status, errors = shop(f"r = ended({task}.enqueue({code!r}, {code!r})); r.status, errors(r)")
    assert (status, project.notes(code)) == ("FAILED", [])
    assert errors[0][0] == kind


def test_the_largest_value_that_a_node_keeps_is_returned(shop):
    length = LARGEST_OUTPUTS - len('{"return_value":""}')
    given = f"""ended(write_and_give.enqueue("largest", "'x' * {length}")).return_value"""
    assert shop(f"len({given})") == length


@pytest.mark.parametrize("value", ["timezone.now()", "float('nan')"])
def test_an_argument_that_is_not_json_raises_and_stores_nothing(shop, project, value):
    before = set(project.outbox())
    with pytest.raises(ProjectError, match=r"TypeError|ValueError"):
        shop(f"echo.enqueue({value})")
    assert set(project.outbox()) <= before


def test_one_that_is_refused_fails_alone(shop):
    statuses, [(kind, words)] = shop("""
        with transaction.atomic():
            results = [echo.enqueue(n) for n in range(3)]
            results += [echo.using(queue_name="refused").enqueue(), echo.enqueue("\\ud800")]
            results += [echo.enqueue(n) for n in range(3)]
        [ended(r).status for r in results], errors(results[3])
    """)
    assert statuses == ["SUCCESSFUL"] * 3 + ["FAILED"] * 2 + ["SUCCESSFUL"] * 3
    assert kind == "Refused"
    assert words.startswith("pool: ")


def test_a_task_enqueues_another_and_keeps_its_worker(shop, project):
    pid = shop("ended(enqueue_another.enqueue('chained')).return_value")
    assert project.sql("SELECT 1 FROM tickwell_outboxtask WHERE body LIKE '%tasks.write\"%'") == []
    wait_for(lambda: project.notes("chained"), "the second runs")
    assert is_running(psutil.Process(pid))


@pytest.mark.parametrize("fault", ["stalled", "token", "no address"])
def test_what_cannot_be_sent_waits_for_the_sweep(project, stack, fault):
    with ExitStack() as held:
        held.callback((link := Proxy(stack.port)).close)
        link.stall()
        env = {
            "stalled": {"TICKWELL_URL": f"http://127.0.0.1:{link.port}"},
            "token": {"TICKWELL_TOKEN": "wrong"},
            "no address": {"TICKWELL_URL": ""},
        }[fault]
        shop = held.enter_context(project.console(**stack.access | env))
        shop(f"write.enqueue({fault!r}).id")
        if fault == "stalled":  # `enqueue` has returned, and no answer can have come.
            wait_for(lambda: link.links, "it is being sent")
            assert shop("sender.sender._thread.is_alive()")
        else:
            shop("sender.sender.finish()")
        stack.command("reload", project.app)  # It brings the next sweep forward.
        assert wait_for(lambda: project.notes(fault), "it is swept", 40) == [fault]


def test_a_sweep_keeps_rows_until_they_are_taken_and_leaves_other_apps_alone(project):
    with project.console(SHOP_APP="other") as other:
        outcome = other("""
            outbox.BATCH, sent = 2, []
            keys = [echo.enqueue(n).id for n in range(5)]
            outbox.add("third", "third", "{}")
            def send(tasks):
                if len(sent) == 2:
                    sent.append("away")
                    raise ConnectionError
                sent.extend(task["python"]["args"][0] for task in tasks)
                return ["no" if task["key"] == keys[3] else None for task in tasks]
            try:
                outbox.sweep(send)
            except ConnectionError:
                statuses = [echo.get_result(key).status for key in keys[2:]]
            outbox.sweep(send), outbox.sweep(send), sent, statuses, errors(echo.get_result(keys[3]))
        """)
    assert outcome == [3, 0, [0, 1, "away", 2, 3, 4], ["READY"] * 3, [["Refused", "no"]]]
    assert project.sql("DELETE FROM tickwell_outboxtask WHERE app = 'third' RETURNING key")


def test_a_process_that_exits_or_forks_sends_its_own_tasks(project, stack):
    with project.console(**stack.access) as shop:
        shop("""
            write.enqueue("exit: parent")
            connection.close()
            if not os.fork():
                write.enqueue("exit: child")
                sender.sender.finish()
                os._exit(0)
            os.wait(), write.enqueue("exit: last").id
        """)
        shop.process.stdin.close()
        assert shop.process.wait() == 0
    assert project.outbox() == []
    wait_for(lambda: len(project.notes("exit")) == 3, "each runs")


def test_without_use_tz_times_are_in_the_projects_zone(project, stack):
    settings = "USE_TZ = False; TIME_ZONE = 'Asia/Tokyo'"
    with project.console(SHOP_SETTINGS=settings, **stack.access) as shop:
        key, run_after = shop("""
            from datetime import datetime
            timezone.activate("America/Lima")
            r = echo.using(run_after=datetime(2090, 1, 1, 9)).enqueue()
            sender.sender.finish()
            r.id, echo.get_result(r.id).task.run_after
        """)
    assert run_after == "2090-01-01 09:00:00"
    assert stack.client.get_task(key, app=project.app).data["at"] == "2090-01-01T00:00:00Z"
    stack.client.cancel(key, app=project.app)


OPTIONS = "TASKS['default']['OPTIONS']"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (f"{OPTIONS} = {{'APP': 1}}", "Did you mean 'app'?"),
        (f"{OPTIONS}['labels'] = 'gpu'", "OPTIONS['labels'] must be a list"),
        ("TASKS['default']['QUEUES'] = ['default']", "for a queue that is not in QUEUES"),
        ("TASKS['b'] = TASKS['default'] | {'OPTIONS': {'app': 'b'}}", "tickwell.E005"),
        ("del TASKS", "tickwell.W001"),
        ("del os.environ['TICKWELL_TOKEN']", "tickwell.W002"),
        (f"{OPTIONS}['token'] = 'wrong'", "E004) Tickwell can't be used: the token is unknown"),
        (f"{OPTIONS}['app'] = 'shoop'", "E004) Tickwell can't be used: there is no app 'shoop'"),
    ],
    ids=range(8),
)
def test_the_system_checks_name_a_wrong_set_up(project, stack, settings, expected):
    done = project.manage("check", "--deploy", SHOP_SETTINGS=settings, **stack.access)
    assert expected in done.stderr
    assert "Traceback" not in done.stderr


def test_a_right_set_up_passes_the_checks_and_needs_no_migration(shop):
    shop("""
        call_command("check", "--deploy", tags=["tickwell"], stdout=sys.stderr)
        call_command("check", fail_level="WARNING", stdout=sys.stderr)
        call_command("makemigrations", "--check", "--dry-run", verbosity=0)
    """)


def test_a_missing_app_or_tasks_api_is_named(project):
    with_no_app = "INSTALLED_APPS = []"
    code = "from tickwell_client.django import Backend; print(*Backend('default', {}).check())"
    assert "tickwell.E002" in project.manage("shell", "-c", code, SHOP_SETTINGS=with_no_app).stdout
    code = "from shop.tasks import echo; echo.enqueue()"
    refusal = project.manage("shell", "-c", code, SHOP_SETTINGS=with_no_app).stderr
    assert 'Add "tickwell_client.django" to INSTALLED_APPS' in refusal
    if project.app == "django-5":
        hidden = "os.sys.modules['django_tasks'] = None"
        assert "tickwell.E001" in project.manage("check", SHOP_SETTINGS=hidden).stderr
