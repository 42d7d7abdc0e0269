import pytest

NOTHING_SET_UP = {"DATABASE_URL": "", "TICKWELL_SECRET_KEY": ""}


def test_help_lists_the_products_commands_with_no_database_or_key(tickwell):
    result = tickwell("--help", env=NOTHING_SET_UP)

    listed = {line.split()[0] for line in result.stdout.splitlines() if line.startswith("  ")}
    assert {"up", "web", "migrate"} <= listed
    assert not {"qcluster", "startapp"} & listed
    assert (result.returncode, result.stderr) == (0, "")


def test_a_commands_help_needs_no_database(tickwell):
    assert "--port" in tickwell("web", "--help", env=NOTHING_SET_UP).stdout


def test_the_models_match_the_migrations_and_need_no_database_to_say_so(tickwell):
    result = tickwell("makemigrations", "--check", "--dry-run", env=NOTHING_SET_UP)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout


def test_a_misspelt_command_gets_a_suggestion(tickwell):
    result = tickwell("migrat")
    assert result.returncode == 1
    assert "did you mean 'migrate'?" in result.stderr


@pytest.mark.parametrize("command", ["qcluster", "qinfo", "qmemory", "qmonitor"])
def test_django_q_commands_point_to_the_node(tickwell, command):
    result = tickwell(command)
    assert result.returncode == 1
    assert "`tickwell node`" in result.stderr


def test_even_an_unexpected_error_has_no_traceback_unless_asked(tickwell):
    plain = tickwell("shell", "-c", "1/0")
    assert plain.returncode == 1
    assert plain.stderr.startswith("Unexpected ZeroDivisionError")
    assert "Traceback" in tickwell("shell", "-c", "1/0", "--traceback").stderr


def test_a_bad_setting_is_one_line(tickwell):
    result = tickwell("migrate", env={"TICKWELL_LEASE": "2"})
    assert result.returncode == 1
    assert result.stderr == (
        "TICKWELL_LEASE (2 s) must be at least 3 times TICKWELL_HEARTBEAT (1 s).\n"
    )
