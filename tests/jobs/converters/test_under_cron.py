"""The same crontab under Debian's cron and, converted, on a node."""

import os
import shutil
import subprocess

import pytest

from jobs.jobfile.applying import apply_file
from jobs.models import Job
from tests.jobs.converters.converting import Converted
from tests.rig.jobs import ADMIN, ended, start
from tests.rig.waiting import wait_for

CRON = shutil.which("cron", path="/usr/sbin")
# Its own mounts, processes and network: it sees none of the machine's crontabs, and all that it
# starts ends with it. A step that fails ends the script before cron starts.
ISOLATED = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
SET_UP = """
for folder in /run /var/spool/cron /etc/cron.d; do mount -t tmpfs -o mode=755 none $folder; done
touch /run/empty
mount --bind /run/empty /etc/crontab
install -D -m 600 "$1" /var/spool/cron/crontabs/root
exec timeout 100 "$2" -f
"""
SETTINGS = r"""
PADDED = "  two  spaces  "
SINGLE='it is "so"'
BARE = $HOME and ~ # not a comment   
EMPTY=""
BRACES=${{ run.id }} ${{ open
HOME=/usr
SHELL=/bin/bash
PATH=/bin:/nowhere
"""  # noqa: W291
BEFORE_SETTINGS = [
    r'echo "$0|$SHELL|$PATH|$LOGNAME|$HOME"; pwd; false | true; echo $?',
    r"""printf '\%s|' "a  b" 'c\d' 'e\\f' 100\% # one more""",
    r"""sed 's/^/> /'%first "line"%%50\% of $HOME\n and \\% too%""",
    r"cat; echo 'é \\'%no break at the end ${{ params.x }}",
    r"sh -c 'sleep 1; echo late' & echo early",
]
AFTER_SETTINGS = [
    r"""printf '[\%s]\n' "$PADDED" "$SINGLE" "$BARE" "${EMPTY-unset}" "$BRACES"; cat%a%b""",
    r'echo "$0|$SHELL|$PATH|$HOME"; pwd',
]


@pytest.mark.slow
def test_percent_signs_quotes_and_settings_give_the_same_output_as_under_cron(nodes, tmp_path):
    if not (CRON and os.geteuid() == 0 and subprocess.run([*ISOLATED, "true"]).returncode == 0):
        pytest.skip("needs Debian's cron, and root with the right to make namespaces")
    files = [tmp_path / f"output-{n}" for n in range(len(BEFORE_SETTINGS + AFTER_SETTINGS))]
    lines = [
        f"* * * * * exec >{file} 2>&1; {command}"
        for file, command in zip(files, BEFORE_SETTINGS + AFTER_SETTINGS, strict=True)
    ]
    lines.insert(len(BEFORE_SETTINGS), SETTINGS)
    crontab = tmp_path / "crontab"
    crontab.write_text("\n".join(['MAILTO=""', *lines, ""]))

    def outputs():
        return [file.read_text() if file.exists() else "" for file in files]

    with subprocess.Popen([*ISOLATED, "sh", "-ec", SET_UP, "sh", crontab, CRON], env={}) as cron:
        try:
            wait_for(lambda: all(outputs()) and "late" in outputs()[4], "cron runs the lines", 90)
        finally:
            cron.kill()
    under_cron = outputs()
    for file in files:
        file.unlink()

    apply_file(ADMIN, Converted("crontab", crontab, user="root", paused=True).file)
    nodes.start("a", env={"HOME": os.path.expanduser("~root")})  # noqa: PTH111
    runs = [start(job) for job in Job.objects.all()]

    assert [ended(run).state for run in runs] == ["succeeded"] * len(files)
    assert outputs() == under_cron
