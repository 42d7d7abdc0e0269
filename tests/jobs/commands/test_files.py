import json
import socket

import pytest

from jobs.models import Job
from tests.jobs.jobfile.files import SAMPLE, apply, write

NO_DATABASE = {"DATABASE_URL": "", "TICKWELL_SECRET_KEY": ""}


def test_an_export_piped_into_apply_changes_nothing_even_in_an_ascii_locale(cli, tmp_path):
    (path := tmp_path / "jobs.yaml").write_text(SAMPLE)
    in_ascii = {"PYTHONIOENCODING": "ascii"}

    first = cli("apply", path, env=in_ascii)
    again = cli("apply", "-", "--prune", input=cli("export", env=in_ascii).stdout)

    assert "created job billing/caf\\xe9\n" in first.stdout
    assert (again.returncode, again.stdout) == (0, "5 unchanged.\n")


def test_a_bad_file_fails_with_a_message_and_no_traceback(cli, tmp_path):
    broken = cli("apply", "-", input='jobs:\n  - {name: "a\\e[2J", shel: {}}\n')
    absent = cli("apply", tmp_path / "absent.yaml")

    assert (broken.returncode, absent.returncode) == (1, 1)
    assert broken.stderr == (
        "standard input, line 2: job a\\x1b[2J: shel: unknown key; did you mean 'shell'?\n"
        "Nothing was changed.\n"
    )
    assert absent.stderr.endswith("absent.yaml can't be read: No such file or directory\n")


def test_a_dry_run_prints_the_difference(command, tmp_path):
    (path := tmp_path / "jobs.yaml").write_text(SAMPLE)

    text = command("apply", path, "--dry-run")
    pool = json.loads(command("apply", path, "--dry-run", "--json"))[0]

    assert "created job chores/tidy\n  +name: tidy\n" in text
    assert text.endswith("5 created. This was a dry run.\n")
    assert (pool["change"], pool["name"], pool["after"]) == ("created", "warehouse", {"size": 4})
    assert not Job.objects.exists()


def test_a_long_report_lists_what_was_deleted_first(command, tmp_path):
    apply("jobs: [{name: old, shell: {command: x}}]")
    jobs = [{"name": f"new{n}", "shell": {"command": "x"}} for n in range(60)]
    (path := tmp_path / "jobs.json").write_text(json.dumps({"jobs": jobs}))

    first, *_, more, counts = command("apply", path, "--prune").splitlines()

    assert (first, more) == ("deleted job default/old", "and 11 more")
    assert counts == "60 created, 1 deleted."


def test_files_folders_and_variables_are_one_change_in_any_encoding(command, tmp_path):
    job = "jobs: [{name: '${{ vars.A }}-${{ vars.B }}', pool: db, shell: {command: x}}]"
    write(tmp_path, {"jobs/team/a.yaml": job})
    (tmp_path / "pools.yaml").write_text("pools: {db: 1}", "utf-16")
    (tmp_path / "vars.yaml").write_text("A: été\nB: file", "utf-16")
    options = ("--vars", tmp_path / "vars.yaml", "--var", "B=a=b")

    text = command("apply", tmp_path / "jobs", tmp_path / "pools.yaml", *options)

    assert text == "created pool db\ncreated job default/été-a=b\n2 created.\n"
    assert Job.objects.get().file == str(tmp_path / "jobs/team/a.yaml")


def test_the_exit_code_tells_a_difference_from_an_error(cli):
    def status(*options, text=SAMPLE):
        return cli("apply", "-", "--exit-code", *options, input=text).returncode

    assert (status("--dry-run"), status(), status("--dry-run", "--prun3")) == (2, 1, 1)
    assert cli("apply", "-", "--dry-run", "--exitcode", input=SAMPLE).returncode == 1
    assert not Job.objects.exists()
    apply(SAMPLE)
    assert (status("--dry-run"), status("--dry-run", text="jobs: 1")) == (0, 1)


@pytest.fixture
def validate(tickwell, tmp_path):
    """With no home folder, and with settings that would fail if they were used."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        env = {"DATABASE_URL": "nonsense", "TICKWELL_URL": url, "TICKWELL_HOME": ""}
        env |= {"HOME": str(tmp_path / "absent"), "XDG_DATA_HOME": ""}
        yield lambda *arguments: tickwell("validate", *arguments, env=env, cwd=tmp_path)
    assert not (tmp_path / "absent").exists()


def test_validate_tells_each_problem_as_file_and_line(validate, tmp_path):
    bad = "jobs:\n- name: a\n  shell: {command: x}\n  triggers:\n  - cron: ${{ vars.CRON }}"
    write(tmp_path, {"jobs/a.yaml": bad, "jobs/b.yaml": SAMPLE, "jobs/c.json": "{\n// no\n}"})

    text = validate("jobs", "--var", "CRON=61 25 * * *")
    rows = json.loads(validate("jobs", "--json").stdout)

    assert (text.returncode, text.stdout) == (1, "")
    assert [line.split(": ")[0] for line in text.stderr.splitlines()] == [
        *("jobs/a.yaml:5", "jobs/c.json:2", "2 problems in 3 files.")
    ]
    assert (rows[0]["level"], rows[0]["file"], rows[0]["line"]) == ("error", "jobs/a.yaml", 5)


def test_validate_says_what_it_could_not_check(validate, tmp_path):
    shared = "channels: [{name: c, url: 'json://127.0.0.1/'}]\n"
    write(tmp_path, {"jobs.yaml": shared + SAMPLE.replace("pool: warehouse", "pool: far")})

    done = validate(".")

    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == (
        "Valid: 2 jobs in 1 file.\n"
        "These are not in the files, so the cluster must have them:\n  pools: far\n"
    )


def test_schema_and_next_need_no_database(tickwell):
    schema = tickwell("schema", env=NO_DATABASE)
    options = ("--timezone", "Europe/Berlin", "--after", "2027-03-27", "--count", 2)
    upcoming = tickwell("next", "30 2 * * *", *options, env=NO_DATABASE)

    assert json.loads(schema.stdout)["title"] == "Tickwell job file"
    assert upcoming.stdout.split() == ["2027-03-27T02:30:00+01:00", "2027-03-28T03:00:00+02:00"]
