import pytest
from django.core.management import call_command


@pytest.fixture
def command(db, capsys):
    """Runs a command in this process, which is far quicker. Gives its standard output."""

    def run(*arguments):
        capsys.readouterr()
        call_command(*map(str, arguments))
        return capsys.readouterr().out

    return run
