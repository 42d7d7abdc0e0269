import pytest

from jobs.converters import LARGEST_SOURCE
from jobs.exceptions import Refusal
from jobs.jobfile.applying import apply_file
from tests.jobs.converters.converting import SAMPLES, Converted
from tests.rig.jobs import ADMIN

USER = SAMPLES / "user.crontab"


def only(text, **options):
    [job] = Converted("crontab", text, **options).jobs
    return job


def test_each_line_is_a_job_that_overlaps_and_misses_as_under_cron():
    converted = Converted("crontab", USER, timezone="Europe/Berlin")

    assert [[(t.cron, t.timezone) for t in job.triggers] for job in converted.jobs] == [
        [("05 04 * * 7", "Europe/Berlin")],
        [("30 2 * * mon-fri", "Europe/Berlin")],
        [("*/15 9-17 1,15 jan-jun *", "Europe/Berlin")],
        [("@daily", "Europe/Berlin")],
        [],
        [("0 9 * * *", "Japan")],
        [("0 18 * * *", "Japan")],
    ]
    assert {(j.overlap, t.misfire) for j in converted.jobs for t in j.triggers} == {
        ("allow", "skip")
    }
    assert [job.paused for job in converted.jobs] == [False] * 4 + [True] + [False] * 2
    assert "@reboot" in converted.jobs[4].description
    assert "taken to be in Europe/Berlin" in converted.remarks
    assert "line 6: note: no mail is sent" in converted.remarks
    assert "line 7: note: as in Debian's cron, the blanks at its end" in converted.remarks
    assert not converted.left_out


def test_a_setting_applies_to_the_lines_after_it_and_is_not_expanded():
    first, second, *_, last = (job.shell for job in Converted("crontab", USER).jobs)

    assert (first.program, first.cwd) == ("/bin/sh", "~")
    assert first.env == {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin", "LOGNAME": "ada"}
    assert (second.program, second.env["PATH"]) == ("/bin/bash", "/opt/bin:/usr/bin:/bin")
    assert (second.env["GREETING"], second.env["RAW"]) == ("  hello", "$HOME/not expanded")
    assert last.cwd == "/srv"


def test_percent_signs_and_a_trailing_hash_mean_what_they_do_to_cron():
    _, backup, mail, *_ = (job.shell for job in Converted("crontab", USER).jobs)

    assert backup.command == "cd /srv && ./backup.sh $(date +%F) # nightly"
    assert (mail.command, mail.stdin) == (
        'mail -s "50% done" ada',
        "Dear Ada,\n\nIt is 50% done.\n",
    )


def test_the_comment_above_a_line_describes_it():
    descriptions = [job.description for job in Converted("crontab", USER).jobs[:4]]

    assert descriptions == ["", "Ночная копия\n毎晩のバックアップ", "", ""]


def test_names_outlast_new_lines_new_times_and_options():
    names = [job.name for job in Converted("crontab", USER).jobs]
    edited = "1 1 * * * backup.sh other\n" + USER.read_text().replace("30 2", "45 3")

    assert [job.name for job in Converted("crontab", edited, node="a").jobs[1:]] == names
    stems = ["rotate-logs", "backup", "mail", "digest", "warm-cache", "tokyo-report"]
    assert [name[:-7] for name in names[:6]] == stems
    assert names[6] == f"{names[5]}-2"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: f"\n \n{text}\n\t\n".encode(),
        lambda text: "# für später\n\n".encode("cp1252") + text.encode(),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "no last break", "blank lines", "comment in cp1252"],
)
def test_a_file_gives_the_same_jobs_however_it_was_saved(saved):
    assert Converted("crontab", saved(USER.read_text())).text == Converted("crontab", USER).text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"61 * * * * late", "61 is not from 0 to 59"),
        (b"0 0 30 2 * never", "no such date"),
        (b"* * * * *", "five time fields and a command"),
        (b"0 0 2 * * * * /opt/nightly.sh", "'*' looks like one more time field"),
        (b"0 30 2 * * ? /opt/nightly.sh", "'?' looks like one more time field"),
        (b"0 0 9 * * Mon-Fri report", "'Mon-Fri' looks like one more time field"),
        (b"0 0 9 * * 6L,FRI#3 report", "looks like one more time field"),
        (b"0 2 * * * 2027 report", "'2027' looks like one more time field"),
        (b"0 0 2 * * *", "looks like one more time field"),
        (b"0 1 * * * --verbose backup", "starts with '--verbose', which is not a program"),
        (b"@often soon", "not a macro"),
        (b'A="b" # c', "must end at the matching one"),
        (b"my-name=1", "name of a variable"),
        (b"* * * * * echo caf\xe9", "not UTF-8"),
        (b"* * * * * echo '${{ params.x }}'", "never filled in"),
        (b"* * * * * echo \0", "NUL"),
        (b"* * * * * %only input", "is required"),
        (b"* * * * * " + b"x" * 10_000, "longer than 10,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_line_that_cannot_be_converted_is_reported_and_the_rest_go_on(line, cause):
    converted = Converted("crontab", b"@daily good\n" + line)

    assert len(converted.jobs) == 1
    assert cause in converted.left_out["line 2"]


@pytest.mark.parametrize("command", ["7z a b", "w", "./5", "/1/2", "monit reload", "2to3 -n x"])
def test_a_program_is_not_taken_for_a_time_field(command):
    job = only(f"0 1 * * * {command}")

    assert (job.paused, job.shell.command) == (False, command)


@pytest.mark.parametrize(
    ("kind", "rest"), [("crontab", "-n"), ("crontab", "-q\t-sn"), ("system-crontab", "ada -n")]
)
def test_an_option_of_another_cron_pauses_the_job_and_leaves_its_command(kind, rest):
    [job] = Converted(kind, f"0 1 * * * {rest} /usr/bin/backup -n").jobs

    assert (job.paused, job.shell.command) == (True, "/usr/bin/backup -n")
    assert job.name.startswith("backup-")
    assert "an option of cronie or of BSD's cron" in job.description


def test_blanks_that_editors_and_web_pages_leave_are_dropped_or_pointed_out():
    assert only("@daily tidy \t").shell.command == "tidy"
    assert only("#\xa0m\xa0h dom mon dow command\n@daily tidy").description == ""
    assert only("@daily echo a\\ ").shell.command == "echo a\\ "
    assert "line 1: note: it has a no-break space" in Converted("crontab", "@daily a\xa0b").remarks


def test_a_system_crontab_pauses_the_commands_of_other_users():
    converted = Converted("system-crontab", SAMPLES / "system.crontab")
    ours, theirs = converted.jobs

    assert (ours.paused, ours.shell.command) == (False, "cd / && tidy --hourly")
    assert theirs.paused
    assert theirs.description == "Paused: it ran as www-data, and would now run as ada."
    assert "is this a user's crontab?" in converted.left_out["line 4"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("@daily root /usr/bin/tidy", "as in a system crontab"),
        ("CRON_TZ=Mars/Base\n@daily tidy", "'Mars/Base' is not a time zone"),
        ("@daily pgrep bot || screen -dmS bot ./bot", "leave a process running"),
        ("@daily (./bot &)", "leave a process running"),
        ("SHELL=/bin/tcsh\n@daily ./bot &", "leave a process running"),
    ],
)
def test_a_job_that_would_not_do_the_same_is_paused_with_the_reason(text, reason):
    job = only(text)

    assert job.paused
    assert reason in job.description


@pytest.mark.parametrize(
    ("command", "waits"),
    [
        ("a & b", True),
        ("a &> /dev/null", True),
        ("a && b > log 2>&1", False),
        ("curl 'http://x/?a&b' \"c&d\" e\\&f", False),
    ],
)
def test_a_run_waits_for_what_its_command_puts_in_the_background(command, waits):
    assert only(f"@daily {command}").shell.command == "trap wait EXIT; " * waits + command


def test_options_pin_group_and_pause_and_an_unpinned_crontab_is_remarked_on(db):
    pinned = Converted("crontab", USER, node="web-1", group="web", paused=True)

    assert {(job.group, *job.nodes, job.paused) for job in pinned.jobs} == {("web", "web-1", True)}
    assert "not pinned" not in pinned.remarks
    assert "not pinned" in Converted("crontab", USER).remarks
    assert len(apply_file(ADMIN, pinned.file)) == 7


def test_a_source_with_no_job_or_past_the_limit_is_refused():
    with pytest.raises(Refusal, match=r"No job was found.*\nline 2: left out"):
        Converted("crontab", "# nothing\nno crontab for ada")
    with pytest.raises(Refusal, match="larger than 4 MB"):
        Converted("crontab", b"#" * (LARGEST_SOURCE + 1))
