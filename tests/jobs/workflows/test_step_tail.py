"""What `--wait` prints of a workflow."""

from jobs.management.step_tail import MOST_ITEMS_SHOWN, StepTail
from jobs.models import Run
from tests.jobs.workflows.driving import opened, play
from tests.rig.engine import node


def test_of_many_items_a_few_are_printed_once_with_failures_first(transactional_db, capsys):
    run = opened(a := node("a"), for_each=["x", *range(20), "\x1b[2J"])
    play(a, failing=["[\x1b[2J]"])
    Run.objects.filter(parent=run).update(output="hello\n")
    tail = StepTail()
    for _ in range(2):
        tail.show_news(run)
    printed, remarks = capsys.readouterr()
    assert printed.splitlines()[:2] == [r"[\x1b[2J] | hello", "[x] | hello"]
    assert len(printed.splitlines()) == MOST_ITEMS_SHOWN
    assert remarks.startswith(r"[\x1b[2J]: failed on a")
    assert f"tickwell runs --parent {run.pk}\n" in remarks
