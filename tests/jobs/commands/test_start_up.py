"""The commands that need Django load no more of it than they use."""

import subprocess
import sys

import pytest

from cluster.models import NodeRole
from scheduler_site.management.commands.node import NODE_ROLES
from scheduler_site.management.with_django import QUICK_HELP


@pytest.mark.parametrize("name", sorted(QUICK_HELP))
def test_help_loads_no_model(name):
    script = """
import atexit, sys
from scheduler_site.management.entry import main
atexit.register(lambda: print("jobs.models" in sys.modules))
main()"""
    printed = subprocess.check_output([sys.executable, "-c", script, name, "--help"], text=True)

    assert printed.startswith(f"usage: tickwell {name} ")
    assert printed.endswith("\nFalse\n")


def test_a_nodes_roles_are_the_models():
    assert list(NODE_ROLES) == NodeRole.values


def test_a_local_command_does_not_load_djangos_test_tools(tickwell_env):
    script = """
import sys
from scheduler_site.management import with_django
with_django.local_transport()
print([name for name in sys.modules if name.startswith("django.test")])"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=tickwell_env, text=True)
    assert printed == "[]\n"
