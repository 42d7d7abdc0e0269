import random

import pytest

from jobs.pages.merging import Merge

A, B, C = {"cron": "a"}, {"cron": "b"}, {"every": "c"}
UTC, LATE = {"timezone": "UTC"}, {"misfire": "skip"}


@pytest.mark.parametrize(
    ("opened", "mine", "theirs", "merged"),
    [
        ({"a": 1, "b": 1}, {"a": 2, "b": 1}, {"a": 1}, {"a": 2}),
        ({"a": 1}, {"a": 2}, {"a": 2}, {"a": 2}),
        ({}, {"p": {"x": 1}}, {"p": {"y": 2}}, {"p": {"x": 1, "y": 2}}),
        ({}, {"t": [A]}, {"t": [B]}, {"t": [B, A]}),
        ([A], [A | UTC], [A | LATE], [A | UTC | LATE]),
        ([A, B], [A, B | UTC], [B], [B | UTC]),
        ([A, B], [A | UTC, B], [B, A], [A | UTC, B]),
        ([A], [A | UTC], [C, A], [A | UTC, C]),
        ([A], [A, B], [A, B, C], [A, B, C]),
    ],
)
def test_changes_to_different_things_are_both_kept(opened, mine, theirs, merged):
    merge = Merge(opened, mine, theirs, prefer_mine=True)
    assert (merge.result, merge.clashes) == (merged, [])


@pytest.mark.parametrize(
    ("opened", "mine", "theirs", "place"),
    [
        ({"a": 0}, {"a": 1}, {"a": True}, ("a",)),
        ({"a": 1}, {}, {"a": 2}, ("a",)),
        ({"n": ["x"]}, {"n": ["x", "y"]}, {"n": ["z"]}, ("n",)),
        ([A, B], [A | UTC, B], [B], (0,)),
        ([A], [B], [{"cron": "z", "dialect": "quartz"}], (0,)),
        ([A, B], [A | UTC, B], [B | LATE], ()),  # Which of the two is left?
    ],
)
def test_changes_to_one_thing_clash_and_either_can_be_had(opened, mine, theirs, place):
    for prefer_mine, wanted in ((True, mine), (False, theirs)):
        merge = Merge(opened, mine, theirs, prefer_mine=prefer_mine)
        assert (merge.result, merge.clashes) == (wanted, [place])


def test_with_no_clash_the_result_is_that_of_one_edit_after_the_other():
    rng = random.Random(1)
    for _ in range(300):
        opened = {key: rng.randrange(3) for key in "abcde" if rng.random() < 0.7}
        mine, theirs = (
            {key: rng.choice([0, 1, 2, None]) for key in rng.sample("abcde", 2)} for _ in range(2)
        )
        mine, theirs = ({k: v for k, v in e.items() if v != opened.get(k)} for e in (mine, theirs))
        sides = [opened | mine, opened | theirs, opened | theirs | mine]
        *edited, both = ({k: v for k, v in side.items() if v is not None} for side in sides)
        merge = Merge(opened, *edited, prefer_mine=True)
        assert merge.result == both
        assert set(merge.clashes) == {(k,) for k in mine if k in theirs and mine[k] != theirs[k]}
