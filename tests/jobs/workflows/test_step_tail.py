"""What `--wait` prints of a workflow."""

from jobs.management.api import Api
from jobs.management.step_tail import StepTail
from jobs.models import Run
from jobs.queries.step_news import MOST_ITEMS_SHOWN
from tests.jobs.workflows.driving import opened, play
from tests.rig.engine import node


def test_of_many_items_a_few_are_printed_once_with_failures_first(
    transactional_db, transport, capsys
):
    run = opened(a := node("a"), for_each=["x", *range(20), "\x1b[2J"])
    play(a, failing=["[\x1b[2J]"])
    Run.objects.filter(parent=run).update(output="hello\n")
    tail = StepTail(api := Api(transport))
    for _ in range(2):
        tail.show_news(api.get("runs", run.pk))
    printed, remarks = capsys.readouterr()
    assert printed.splitlines()[:2] == [r"[\x1b[2J] | hello", "[x] | hello"]
    assert len(printed.splitlines()) == MOST_ITEMS_SHOWN
    assert remarks.startswith(r"[\x1b[2J]: failed on a")
    assert f"tickwell runs --parent {run.pk}\n" in remarks
