from contextlib import closing

import pytest

from tests.rig.manual import Terminal


@pytest.fixture
def folder(tmp_path):
    """Where the reader works."""
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def terminal(tickwell_env, folder, tmp_path):
    with closing(Terminal(tickwell_env, folder, tmp_path / "terminal.log")) as opened:
        yield opened
