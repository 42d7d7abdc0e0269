"""The life of an app's workers, on real nodes."""

import psutil
from django.contrib.auth.models import User

from jobs.models import App, Run
from jobs.operations.apps import delete_apps
from jobs.operations.running import cancel
from jobs.operations.saving import delete_jobs
from jobs.operations.secrets import set_secret
from tests.rig import jobs
from tests.rig.apps import call, copy_project, printed, save_app
from tests.rig.nodes import QUICK
from tests.rig.waiting import wait_for


def waiting_job(path, **settings):
    python = {"app": "shop", "function": "shop.work.wait_until_exists", "args": [str(path)]}
    return jobs.save("waits", python=python, overlap="allow", **settings)


def worker_of(run):
    output = Run.objects.filter(pk=run.pk, output__endswith="\n").values_list("output", flat=True)
    return int(wait_for(output.first, "it prints").split()[-1])


def wait_until_gone(pid):
    wait_for(lambda: not psutil.pid_exists(int(pid)), "the worker ends")


def test_a_worker_starts_on_first_use_and_ends_when_idle_or_not_wanted(project, nodes):
    save_app(project, keep_warm="1s")
    node = nodes.start("a")
    wait_for(lambda: node.row.apps == ["shop"], "it has the app")

    wait_until_gone(printed("shop.work.pid"))

    save_app(project)
    run = call("shop.work.pid")
    delete_jobs(jobs.ADMIN, [run.job])
    delete_apps(jobs.ADMIN, App.objects.all())
    wait_until_gone(run.output)
    wait_for(lambda: node.row.apps == [], "it no longer has the app")


def test_a_node_that_dies_while_a_worker_starts_loses_no_run(project, nodes, tmp_path):
    starting, go = tmp_path / "starting", tmp_path / "go"
    with (project / "shop/settings.py").open("a") as settings:
        settings.write(f"open({str(starting)!r}, 'w').close()\nimport time\n")
        settings.write(f"while not os.path.exists({str(go)!r}): time.sleep(0.01)\n")
    save_app(project)
    node = nodes.start("a", env=QUICK)
    run = jobs.start(jobs.save(python={"app": "shop", "function": "shop.work.pid"}))
    wait_for(starting.exists, "a worker starts")
    jobs.reaches(run, "waiting")

    node.kill()
    go.touch()
    nodes.start("b", env=QUICK)

    run = jobs.ended(run)
    assert (run.state, run.node) == ("succeeded", "b")


def test_a_light_load_stays_with_one_worker_so_that_the_rest_can_end(project, nodes, tmp_path):
    save_app(project, workers=2, keep_warm="2s")
    nodes.start("a")
    job = waiting_job(tmp_path / "go")
    runs = [jobs.start(job) for _ in range(2)]
    workers = {worker_of(run) for run in runs}
    (tmp_path / "go").touch()
    for run in runs:
        jobs.ended(run)

    [used] = {int(printed("shop.work.pid")) for _ in range(3)}

    [spare] = workers - {used}
    wait_for(lambda: printed("shop.work.pid") and not psutil.pid_exists(spare), "the spare ends")


def test_a_timeout_a_cancel_and_a_death_end_the_run_and_its_worker(project, nodes, tmp_path):
    save_app(project, workers=1)
    nodes.start("a")
    first = printed("shop.work.pid")

    assert jobs.ended(jobs.start(waiting_job(tmp_path / "no", timeout="1s"))).state == "timed_out"
    wait_until_gone(first)
    run = jobs.start(waiting_job(tmp_path / "no"))
    second = worker_of(run)
    cancel(jobs.ADMIN, [run])
    assert jobs.ended(run).state == "cancelled"
    wait_until_gone(second)
    lost = call("shop.work.die")
    assert (lost.state, lost.reason) == ("lost", "its worker died")
    psutil.Process(int(printed("shop.work.pid"))).kill()
    assert printed("jobs.own.whose") == "the project's"


def test_changed_code_and_a_moved_link_never_run_stale(project, nodes, tmp_path):
    (link := tmp_path / "current").symlink_to(project)
    save_app(link, workers=1)
    nodes.start("a")
    assert printed("shop.version.number") == "1"

    version = project / "shop/version.py"
    for number in (2, 3):  # Of the same size, and perhaps in the same second.
        version.write_text(version.read_text().replace(f"= {number - 1}", f"= {number}"))
        assert printed("shop.version.number") == str(number)
    worker = printed("shop.work.pid")
    (project / "shop/notes.txt").write_text("It is not code.")
    assert printed("shop.work.pid") == worker
    (new := tmp_path / "new").symlink_to(copy_project(tmp_path / "release"))
    new.replace(link)
    assert printed("shop.version.number") == "1"


def test_a_warm_worker_finds_a_new_command(project, nodes):
    save_app(project, workers=1)
    nodes.start("a")
    assert jobs.outcome(python={"app": "shop", "manage": "purge --days 3"}).state == "succeeded"

    commands = project / "shop/management/commands"
    (commands / "clear.py").write_text((commands / "purge.py").read_text())

    run = jobs.outcome(python={"app": "shop", "manage": "clear --days 3"})
    assert run.state == "succeeded", run.reason


def test_a_project_that_changes_folder_as_it_starts_stays_warm(project, nodes):
    with (project / "shop/settings.py").open("a") as settings:
        settings.write("os.chdir(FOLDER / 'shop')\n")
    save_app(project)
    nodes.start("a")

    assert printed("shop.work.pid") == printed("shop.work.pid")


def test_a_project_that_writes_a_module_as_it_starts_still_runs(project, nodes):
    with (project / "shop/settings.py").open("a") as settings:
        settings.write("(FOLDER / 'made.py').write_text('')\nimport made\n")
    save_app(project)
    nodes.start("a")

    assert printed("jobs.own.whose") == "the project's"


def test_a_run_fails_if_every_worker_ends_just_after_its_start(project, nodes):
    with (project / "shop/settings.py").open("a") as settings:  # A worker seeds it after a reply.
        settings.write("import random\nrandom.seed = lambda _: os._exit(1)\n")
    save_app(project)
    nodes.start("a")

    assert call("shop.work.pid").reason == "each new worker ended before it could take the run"


def test_a_reload_replaces_each_worker_after_its_run(project, nodes, tickwell, tmp_path):
    save_app(project, workers=2)
    nodes.start("a")
    run = jobs.start(waiting_job(tmp_path / "go"))
    busy, idle = worker_of(run), int(printed("shop.work.pid"))

    assert tickwell("reload", "shop").returncode == 0

    assert int(printed("shop.work.pid")) not in (busy, idle)
    wait_until_gone(idle)
    (tmp_path / "go").touch()
    assert jobs.ended(run).state == "succeeded"
    wait_until_gone(busy)


def test_a_busy_app_claims_no_more_and_delays_no_other_job(project, nodes, tmp_path):
    save_app(project, workers=2)
    save_app(project, name="other")
    nodes.start("a", "--workers", 1)
    job = waiting_job(tmp_path / "go")
    runs = [jobs.start(job) for _ in range(5)]
    assert len({worker_of(run) for run in runs[:2]}) == 2

    assert printed("jobs.own.whose", app="other") == "the project's"
    assert jobs.outcome(python="os.getpid").state == "succeeded"

    assert job.runs.filter(state="waiting").count() == 3
    (tmp_path / "go").touch()
    assert {jobs.ended(run).state for run in runs} == {"succeeded"}


def test_a_failure_to_start_fails_the_run_and_is_on_the_card(project, nodes, client):
    settings = project / "shop/settings.py"
    good = settings.read_text()
    settings.write_text(f"{good}\nimport missing_library\n")
    save_app(project)
    node = nodes.start("a")

    run = call("shop.work.pid")

    why = "could not start: ModuleNotFoundError: No module named 'missing_library'"
    assert (run.state, run.reason) == ("failed", f"the app shop {why}")
    assert 'settings.py", line' in run.output
    wait_for(lambda: node.row.app_faults == {"shop": why}, "the node reports it")
    client.force_login(User.objects.create_superuser("root"))
    for page in ("/cluster/", "/apps/"):
        assert "could not start: ModuleNotFoundError" in client.get(page).text
    settings.write_text(good)
    assert call("shop.work.pid").state == "succeeded"
    wait_for(lambda: node.row.app_faults == {}, "the fault is gone")
    save_app(project, interpreter="/bin/false")
    assert call("shop.work.pid").reason == "the app shop could not start: its process ended"


def start_that_hangs(project, nodes, function, *args, **env):
    """Gives a run that waits for it. It goes on once the project has a file called `go`."""
    with (project / "shop/settings.py").open("a") as settings:
        settings.write("while 'HANG' in os.environ and not (FOLDER / 'go').exists():\n")
        settings.write("    __import__('time').sleep(0.02)\n")
    save_app(project, workers=1, env={"HANG": "1", **env})
    nodes.start("a")
    run = jobs.start(jobs.save(python={"app": "shop", "function": function, "args": list(args)}))
    wait_for((project / "starts").exists, "a worker is starting")
    return run


def test_an_app_that_is_mended_does_not_wait_for_a_start_that_hangs(project, nodes):
    run = start_that_hangs(project, nodes, "shop.work.pid")

    save_app(project, workers=1)

    assert jobs.ended(run).state == "succeeded"


def test_a_secret_that_changes_while_a_run_waits_for_a_worker_is_masked(project, nodes):
    set_secret(jobs.ADMIN, "DB", "correct-horse")
    run = start_that_hangs(project, nodes, "shop.tasks.leak", True, DB_PASSWORD="${{ secrets.DB }}")

    set_secret(jobs.ADMIN, "DB", "battery-staple")
    jobs.outcome("any")  # The node has read its agenda since.
    (project / "go").touch()

    assert jobs.ended(run).reason == "LookupError: no use for ***"


def test_a_worker_from_before_an_edit_hides_no_failure_to_start(project, nodes, tmp_path):
    save_app(project)
    nodes.start("a")
    worker_of(jobs.start(waiting_job(tmp_path / "go")))

    save_app(project, django_settings="shop.missing")

    assert "could not start: ModuleNotFoundError" in call("shop.work.pid").reason
    (tmp_path / "go").touch()


def test_only_a_node_that_has_the_app_takes_its_runs(nodes, transactional_db, tmp_path):
    save_app(tmp_path / "later", labels=["web"])
    web = nodes.start("web", "--label", "web")
    nodes.start("other")
    job = jobs.save(python={"app": "shop", "function": "shop.work.pid"}, overlap="allow")
    runs = [jobs.start(job) for _ in range(4)]

    why = "no node can take it: none that is available has the app shop"
    wait_for(lambda: job.runs.filter(reason=why).count() == 4, "the runs say why they wait")
    assert web.row.app_faults == {"shop": f"is not here: there is no folder {tmp_path}/later"}
    copy_project(tmp_path / "copy").rename(tmp_path / "later")

    assert {(run.state, run.node) for run in map(jobs.ended, runs)} == {("succeeded", "web")}
    everywhere = jobs.outcome("each", python=job.definition["python"], for_each="nodes")
    assert [child.node for child in everywhere.children.all()] == ["web"]


def test_a_node_that_stops_finishes_the_run_and_leaves_no_worker(project, nodes, tmp_path):
    save_app(project)
    node = nodes.start("a")
    run = jobs.start(waiting_job(tmp_path / "go"))
    worker = worker_of(run)

    node.signal_family(15)  # As a service manager does.
    wait_for(lambda: node.row.stopping, "it is stopping")
    (tmp_path / "go").touch()

    assert jobs.ended(run).state == "succeeded"
    assert node.process.wait(20) == 0
    wait_until_gone(worker)
