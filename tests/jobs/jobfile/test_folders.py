"""Several files as one change."""

from pathlib import Path

import pytest

from jobs.exceptions import Forbidden, Invalid, Refusal
from jobs.jobfile.applying import apply_file
from jobs.jobfile.inputs import STANDARD_INPUT, gather
from jobs.jobfile.reading import read_all
from jobs.models import AlertRule, AuditEntry, Job, Pool, Role
from jobs.operations.access import Actor
from jobs.operations.saving import delete_jobs, save_job
from jobs.specs.job import JobSpec
from tests.jobs.jobfile.files import inputs, write
from tests.rig.jobs import ADMIN, save

SHELL = "shell: {command: x}"


def apply(files, **options):
    outcomes = apply_file(ADMIN, read_all(inputs(files)), **options)
    return {outcome.name: outcome.verb for outcome in outcomes if outcome.verb != "unchanged"}


def jobs(*names):
    return "jobs: [" + ", ".join(f"{{name: {name}, {SHELL}}}" for name in names) + "]"


def files_of_jobs():
    return dict(Job.objects.values_list("name", "file"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_folder_gives_each_job_file_once_and_in_order(here):
    wanted = ["jobs/B.YAML", "jobs/a/deep/c.json", "jobs/a.yml", "jobs/linked/d.yaml"]
    others = ["README.md", ".github/ci.yml", ".a.yaml", "a.yml~", "tickwell.schema.json", "v.yaml"]
    write(Path(), dict.fromkeys([*wanted[:3], "far/d.yaml", *(f"jobs/{n}" for n in others)], ""))
    Path("jobs/linked").symlink_to("../far")
    Path("jobs/a/loop").symlink_to("..")

    found = gather(["./jobs/", "jobs/a.yml", "far"], ["jobs/v.yaml"])

    assert (list(found.files), list(found.vars_files)) == (wanted, ["jobs/v.yaml"])
    assert list(gather(["jobs/README.md"]).files) == ["jobs/README.md"]


def test_a_folder_that_would_be_read_in_part_or_not_at_all_is_refused(here):
    write(Path(), {"jobs/a.yaml": "", "docs/a.txt": ""})
    Path("jobs/team").symlink_to("../gone")

    for paths, cause in [
        (["jobs"], "jobs/team can't be read: No such file"),
        (["docs"], "docs has no job file"),
        ([""], "can't be read"),  # As an unset shell variable gives. It is not this folder.
        (["-", "-"], "only once"),
    ]:
        with pytest.raises(Refusal, match=cause):
            gather(paths)


def test_defaults_stay_in_their_file():
    file = read_all(inputs({"a": "defaults: {group: g, retries: 2}\n" + jobs("a"), "b": jobs("b")}))

    assert [(job.key, job.retries) for job in file.jobs] == [("g/a", 2), ("default/b", 0)]


def test_files_may_repeat_what_is_shared_but_never_differ_or_repeat_a_job():
    shared = "pools: {db: 2}\ncalendars: [{name: c}]\nretention: {max_runs: 50}\n"
    same = read_all(inputs({"a": shared, "b": shared}))
    with pytest.raises(Invalid) as caught:
        read_all(inputs({"a": shared + jobs("j"), "b": shared.replace("2", "3") + jobs("j")}))

    assert (len(same.pools), len(same.calendars), same.retention.max_runs) == (1, 1, 50)
    assert str(caught.value).splitlines() == [
        "b, line 1: pools.db: is defined differently in a",
        "b, line 4: job j: is defined in a too",
    ]


def test_the_limit_on_aliases_holds_for_the_files_together():
    text = f"x-a: &a {'x' * 2**20}\nx-b: [{'*a, ' * 20}]\n"
    read_all(inputs({"a": text}))

    with pytest.raises(Invalid, match="b, line 2: aliases repeat more than 32 MB"):
        read_all(inputs({"a": text, "b": text}))


@pytest.mark.django_db
def test_files_refer_to_each_other_and_are_saved_together_or_not_at_all():
    follower = f"jobs:\n- name: a\n  {SHELL}\n  pool: db\n  triggers: [{{after: %s}}]"
    other = "pools: {db: 1}\n" + jobs("b")

    with pytest.raises(Invalid, match=r"^2\.yaml, line 5: job a: triggers.0..after: there is no"):
        apply({"1.yaml": other, "2.yaml": follower % "c"})
    assert not Pool.objects.exists()
    assert len(apply({"1.yaml": follower % "b", "2.yaml": other})) == 3


@pytest.mark.django_db
def test_prune_keeps_what_any_of_the_files_has():
    save("old"), save("old", group="emptied"), save("old", group="other")
    files = {"a": jobs("a"), "b": jobs("b"), "c": "defaults: {group: emptied}\njobs: []"}

    apply(files, prune=True)

    assert [*map(str, Job.objects.all())] == ["default/a", "default/b", "other/old"]


@pytest.mark.django_db
def test_a_job_is_not_pruned_while_the_files_have_an_alert_for_it():
    channel = "channels: [{name: c, url: 'json://127.0.0.1/'}]\n"
    alert = channel + "alerts: [{name: r, channel: c, job: b}]"
    apply({"jobs": jobs("a", "b"), "alerts": alert})

    with pytest.raises(Invalid, match="alerts, line 2: alert r: job: there is no job default/b"):
        apply({"jobs": jobs("a"), "alerts": alert}, prune=True)
    both = apply({"jobs": jobs("a"), "alerts": channel + "alerts: []"}, prune=True)

    assert both == {"r": "deleted", "default/b": "deleted"}
    assert not AlertRule.objects.exists()


@pytest.mark.parametrize("group", ["''", "a/b", "[a]"])
def test_the_group_of_a_file_with_no_jobs_must_be_a_name(group):
    """The empty one stands for every group, so it would prune the alerts for everything."""
    with pytest.raises(Invalid, match=r"a, line 1: defaults\.group: "):
        read_all(inputs({"a": f"defaults: {{group: {group}}}\njobs: []\nalerts: []"}))


@pytest.mark.django_db
@pytest.mark.parametrize("group", ["default", "no-such-group"])
@pytest.mark.parametrize("prune", [False, True])
def test_a_file_with_no_jobs_needs_the_role_in_its_group(group, prune):
    apply({"a.yaml": jobs("a")})
    outsider = Actor("ann", "tests", ((Role.EDITOR, "other"),))
    file = read_all(inputs({"a.yaml": f"defaults: {{group: {group}}}\njobs: []"}))

    with pytest.raises(Forbidden, match=f"the editor role for the group {group}"):
        apply_file(outsider, file, prune=prune)
    assert files_of_jobs() == {"a": "a.yaml"}


def test_a_file_whose_last_job_is_commented_out_says_that_it_prunes_nothing():
    file = read_all(inputs({"a": "defaults: {group: g}\njobs:\n# - name: a", "b": "pools: {}"}))

    assert (file.groups, len(file.warnings)) == (set(), 1)
    assert file.warnings[0].startswith("a: there is nothing under jobs")


@pytest.mark.django_db
def test_a_job_that_moves_out_of_a_group_warns_of_the_copy_that_is_not_pruned():
    def warnings(actor, **others):
        file = read_all(inputs({"a": "defaults: {group: new}\n" + jobs("a", "b"), **others}))
        return [each.warnings for each in apply_file(actor, file, prune=True, dry_run=True)][:2]

    apply({"a": "defaults: {group: old}\n" + jobs("a")})
    told = "the group old keeps its job of this name, as only the files' groups are pruned"

    assert warnings(ADMIN) == [[told], []]
    assert warnings(ADMIN, b="defaults: {group: old}\njobs: []") == [[], []]
    assert warnings(Actor("ann", "tests", ((Role.ADMIN, "new"),))) == [[], []]


@pytest.mark.django_db
def test_a_number_that_the_database_spells_otherwise_is_no_drift():
    text = "jobs: [{name: a, http: {url: 'http://a/', json: [1e23, 1e300, 1e-7, 1.0, 0.1]}}]"

    assert (apply({"a": text}), apply({"a": text})) == ({"default/a": "created"}, {})


def test_a_merge_conflict_is_named():
    text = "jobs:\n- name: a\n<<<<<<< HEAD\n  retries: 1\n=======\n  retries: 2\n>>>>>>> topic\n"

    with pytest.raises(Invalid, match="a, line 3: resolve this merge conflict"):
        read_all(inputs({"a": text}))


@pytest.mark.django_db
def test_a_job_knows_its_file_and_moving_it_is_no_change():
    save("by-hand")
    apply({"a.yaml": jobs("moved", "dropped", "stays"), "other.yaml": jobs("other")})
    apply({STANDARD_INPUT: jobs("piped")}), apply({STANDARD_INPUT: jobs("also-piped")})
    entries, versions = AuditEntry.objects.count(), [job.version for job in Job.objects.all()]

    apply({"b.yaml": jobs("stays")}, dry_run=True)
    assert apply({"a.yaml": jobs("stays"), "b.yaml": jobs("moved")}) == {}

    assert files_of_jobs() == {
        "by-hand": None,
        "dropped": None,
        "moved": "b.yaml",
        "stays": "a.yaml",
        "other": "other.yaml",
        "piped": "",
        "also-piped": "",
    }
    assert AuditEntry.objects.count() == entries
    assert [job.version for job in Job.objects.all()] == versions


@pytest.mark.django_db
def test_a_file_that_nobody_keeps_is_not_noted():
    apply({"the converted jobs": jobs("a")}, is_kept=False)

    assert files_of_jobs() == {"a": None}


@pytest.mark.django_db
def test_an_edit_keeps_the_file_and_a_new_name_or_a_new_job_does_not():
    apply({"a.yaml": jobs("edited", "renamed", "deleted")})
    deleted, edited, renamed = Job.objects.all()

    save_job(ADMIN, JobSpec.parse(edited.definition | {"retries": 1}), edited)
    save_job(ADMIN, JobSpec.parse(renamed.definition | {"name": "new"}), renamed)
    delete_jobs(ADMIN, [deleted]), save("deleted")

    assert files_of_jobs() == {"edited": "a.yaml", "new": None, "deleted": None}
