from tests.jobs.converters.converting import SAMPLES

NO_DATABASE = {"DATABASE_URL": ""}


def test_it_needs_no_database_and_its_output_applies(tickwell):
    crontab = (SAMPLES / "user.crontab").read_text()
    options = ["--group", "web", "--node", "web-1", "--timezone", "Asia/Tokyo"]

    result = tickwell("convert", "crontab", "-", *options, input=crontab, env=NO_DATABASE)

    assert "taken to be in Asia/Tokyo" in result.stderr
    assert result.stderr.endswith("7 jobs converted, 1 of them paused; 0 left out.\n")
    assert tickwell("apply", "-", input=result.stdout).stdout.endswith("7 created.\n")


def test_a_mistake_fails_with_its_cause_and_no_file(tickwell, tmp_path):
    mistakes = {
        "did you mean 'Europe/Berlin'": [SAMPLES / "jobs.xml", "--timezone", "Berlin"],
        "is not CLASS=URL": [SAMPLES / "jobs.xml", "--url", "http://127.0.0.1:1/"],
        "can't be read: No such file": [tmp_path / "absent.xml"],
    }
    for cause, arguments in mistakes.items():
        result = tickwell("convert", "quartz-xml", *arguments)

        assert (result.returncode, result.stdout) == (1, "")
        assert cause in result.stderr
        assert "Traceback" not in result.stderr
