import pytest

from tests.rig.apps import copy_project


@pytest.fixture
def project(tmp_path, transactional_db):
    return copy_project(tmp_path / "shop")
