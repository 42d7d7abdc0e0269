import random
from itertools import combinations

import pytest
from django.template.loader import render_to_string

from jobs.pages.workflow_graph import GraphStep, lay_out


def graph_of(**needs):
    return lay_out([GraphStep(name, needed.split()) for name, needed in needs.items()])


def assert_apart_and_inside(graph):
    for a, b in combinations(graph.boxes, 2):
        assert abs(a.x - b.x) > graph.box_width or a.y + a.height < b.y or b.y + b.height < a.y
    for box in graph.boxes:
        assert 0 < box.x < graph.width - graph.box_width
        assert 0 < box.y < graph.height - box.height


def test_a_join_is_below_the_middle_of_what_it_needs():
    a, b, join = graph_of(a="", b="", join="a b").boxes
    assert a.y == b.y < join.y
    assert join.x == (a.x + b.x) / 2


def test_a_need_that_follows_from_others_gets_no_arrow():
    assert graph_of(a="", b="a", c="a b").arrows == graph_of(a="", b="a", c="b").arrows


@pytest.mark.parametrize("is_chain", [True, False])
def test_200_steps_wrap_within_a_page(is_chain):
    graph = lay_out(
        [GraphStep(f"s{n}", [f"s{n - 1}"] if n and is_chain else []) for n in range(200)]
    )
    assert graph.width < 720
    assert graph.height < 2500
    assert graph.arrows.count("M") == (199 if is_chain else 0)
    assert_apart_and_inside(graph)


@pytest.mark.parametrize("seed", range(20))
def test_no_steps_overlap_whatever_they_need(seed):
    chance, names = random.Random(seed), [f"s{n}" for n in range(60)]
    steps = [
        GraphStep(
            name, chance.choices(names[: 60 if seed % 2 else n] or ["?"], k=chance.randrange(3))
        )
        for n, name in enumerate(names)
    ]
    assert_apart_and_inside(lay_out(steps))


def test_a_draft_is_drawn_with_its_mistakes_named():
    needs = [("a", ["b"]), ("b", ["a"]), ("<c>", ["typo"]), ("a", []), ("self", ["self"])]
    graph = lay_out([GraphStep(*each) for each in needs])
    problems = ["waits for itself", "", "no step typo", "name is taken", "waits for itself"]
    assert [box.problem for box in graph.boxes] == problems
    assert graph.boxes[0].y < graph.boxes[1].y
    assert graph.loops.count("M") == 2
    assert "&lt;c&gt;, no step typo" in render_to_string("workflows/graph.html", {"graph": graph})
    assert lay_out([]).boxes == []
