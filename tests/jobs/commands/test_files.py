import json

from jobs.models import Job
from tests.jobs.jobfile.files import SAMPLE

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


def test_schema_and_next_need_no_database(tickwell):
    schema = tickwell("schema", env=NO_DATABASE)
    options = ("--timezone", "Europe/Berlin", "--after", "2027-03-27", "--count", 2)
    upcoming = tickwell("next", "30 2 * * *", *options, env=NO_DATABASE)

    assert json.loads(schema.stdout)["title"] == "Tickwell job file"
    assert upcoming.stdout.split() == ["2027-03-27T02:30:00+01:00", "2027-03-28T03:00:00+02:00"]
