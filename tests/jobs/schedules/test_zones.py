"""Zones follow the `tzdata` package, whatever the machine's own files say."""

import os
import subprocess
from importlib.resources import files

import pytest

from tests.rig.jobs import history, in_seconds, save
from tests.rig.processes import TICKWELL
from tests.rig.waiting import wait_for


@pytest.fixture
def odd_machine(tmp_path):
    """The environment of a machine whose files put Vancouver and Tokyo on London's time."""
    london = files("tzdata.zoneinfo").joinpath("Europe/London").read_bytes()
    for name in ("America/Vancouver", "Asia/Tokyo", "Only/Here"):
        (path := tmp_path / "zones" / name).parent.mkdir(parents=True)
        path.write_bytes(london)
    return {"PYTHONTZPATH": str(tmp_path / "zones")}


def next_time(zone, env):
    options = ["--timezone", zone, "--after", "2027-01-10T00:00Z", "--count", "1"]
    command = [TICKWELL, "next", "0 9 * * *", *options]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


def test_the_machines_files_neither_change_a_zone_nor_add_one(odd_machine):
    assert next_time("America/Vancouver", odd_machine) == "2027-01-10T09:00:00-07:00"
    assert "is not a time zone" in next_time("Only/Here", odd_machine)


def test_a_run_is_told_its_time_by_the_package_and_keeps_the_machines_zones(nodes, odd_machine):
    nodes.start("a", env=odd_machine)
    python = {"function": "tests.rig.functions.slot_and_machines_offset", "args": ["Asia/Tokyo"]}
    job = save("job", {"at": in_seconds(0), "timezone": "Asia/Tokyo"}, python=python)

    [run] = wait_for(lambda: history(job, state="succeeded"), "it runs")

    slot, offset = run.output.split()
    assert (slot[-6:], offset) == ("+09:00", "+0000")
