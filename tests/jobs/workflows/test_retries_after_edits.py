"""A retry keeps what succeeded, though the job may have been edited since."""

import pytest

from jobs.operations.running import cancel
from tests.jobs.workflows.driving import begin, end, fate, inputs, opened, play, retried, step
from tests.rig.jobs import ADMIN, save

USES_ONE = {"command": "true", "env": {"ROWS": "${{ steps.one.rows }}"}}


def test_removing_the_step_that_failed_repeats_no_other(a):
    run = opened(a, step("charge"), step("mail"))
    play(a, failing=["mail"])
    save("flow", steps=[step("charge")])

    again = retried(a, run)

    assert (play(a), fate(again)) == ([], ("succeeded", ""))


def test_a_cancel_that_came_too_late_to_stop_a_step_repeats_none(a):
    run = opened(a, step("charge"))
    [charge] = begin(a)
    cancel(ADMIN, [run])
    end(charge)

    again = retried(a, run)

    assert (fate(run)[0], play(a), fate(again)[0]) == ("cancelled", [], "succeeded")


def test_a_success_is_repeated_whole_though_a_step_was_added(a):
    run = opened(a, step("one"))
    play(a)
    save("flow", steps=[step("one"), step("two")])

    retried(a, run)

    assert play(a) == [["one"], ["two"]]


@pytest.mark.parametrize(
    ("before", "after", "rows"),
    [(None, 1, [2]), (1, None, 2), (1, "nodes", [2]), ("nodes", 1, [2])],
)
@pytest.mark.parametrize("failing", [["two"], ["one", "one[0]", "one[a]"]])
def test_a_step_that_fans_out_in_another_way_runs_afresh(a, before, after, rows, failing):
    def giving(rows):
        return {name: {"rows": rows} for name in ("one", "one[0]", "one[a]")}

    run = opened(a, step("one", for_each=before), step("two", shell=USES_ONE))
    play(a, failing, giving(1))
    save("flow", steps=[step("one", for_each=after), step("two", shell=USES_ONE)])

    again = retried(a, run)
    play(a, outputs=giving(2))

    assert fate(again) == ("succeeded", "")
    assert inputs(again.children.get(step="two"))["steps"] == {"one": {"rows": rows}}
