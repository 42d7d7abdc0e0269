"""Lays out steps from top to bottom, in pixels, for templates/workflows/graph.html.

Each step goes one layer below the lowest that it needs. A need that follows from others gets no
arrow. Many steps side by side, or in one long row, are folded into a frame that wraps like text.
An arrow that passes a layer keeps a lane free in it, so none runs behind a step.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

MARGIN, GAP, LAYER_GAP, ROW_GAP = 12, 14, 40, 20
HEIGHT, COMPACT_HEIGHT = 46, 28
LETTER_WIDTH, AROUND_NAME, FEWEST_LETTERS, MOST_LETTERS = 8, 42, 11, 26
FRAME_WIDTH = 600
MOST_SIDE_BY_SIDE, MOST_IN_A_ROW, MOST_WITH_NOTES = 5, 8, 24
SHRINKS_UP_TO = ((520, "shrinks"), (720, "shrinks-on-wide"))
ARROWHEADS = {"down": "m-4-5l4 5l4-5", "right": "m-5-4l5 4l-5 4", "left": "m5-4l-5 4l5 4"}

Needs = dict[int, set[int]]  # By position in the list of steps.


class GraphStep(NamedTuple):
    name: str
    needs: Sequence[str]  # In full: the step above is not implied.
    when: str = "success"
    has_items: bool = False
    state: str = ""  # One that has a badge.
    note: str = ""  # The second line, in place of `when` and "for each".
    link: str = ""
    is_selected: bool = False
    is_kept: bool = False


@dataclass
class Box:
    step: GraphStep
    problem: str = ""
    x: int = 0
    y: int = 0
    height: int = HEIGHT

    @property
    def state(self) -> str:
        return "invalid" if self.problem else self.step.state

    @property
    def note(self) -> str:
        when = {"failure": "on failure", "always": "always"}.get(self.step.when)
        usual = ", ".join(filter(None, ["for each" if self.step.has_items else "", when]))
        return self.problem or self.step.note or usual

    @property
    def title(self) -> str:
        """All that the picture says of it, for a screen reader and for hovering."""
        needs = self.step.needs
        after = f"after {len(needs)} others" if needs[3:] else f"after {', '.join(needs)}"
        state = self.step.state.replace("_", " ")
        parts = [self.step.name, state, self.note, after if needs else ""]
        return ", ".join(dict.fromkeys(filter(None, parts)))

    @property
    def shows_note(self) -> bool:
        return self.height == HEIGHT and bool(self.note)

    @property
    def name_y(self) -> int:
        return 16 if self.shows_note else self.height // 2


@dataclass(eq=False)
class Block:
    """What takes a place in a layer: a step, a frame of several, or with none an arrow's lane."""

    members: list[int]
    is_chain: bool = False
    above: list["Block"] = field(default_factory=list)
    below: list["Block"] = field(default_factory=list)
    centre: float = 0
    y: int = 0
    width: int = 0
    height: int = 0

    @property
    def x(self) -> int:
        return round(self.centre - self.width / 2)


class Graph(NamedTuple):
    boxes: list[Box]  # In the order given.
    frames: list[Block]
    arrows: str  # The data of an SVG path, as `loops` is.
    loops: str
    box_width: int
    letters: int  # How many of a name fit in a box.
    width: int
    height: int

    @property
    def note_letters(self) -> int:
        return self.letters * 7 // 5

    @property
    def shrinks(self) -> str:
        """Its CSS class. A wider graph scrolls, as its text would become too small."""
        return next((css for most, css in SHRINKS_UP_TO if self.width <= most), "")


def lay_out(steps: Sequence[GraphStep], draws_every_need: bool = False) -> Graph:
    """A draft may have cycles and unknown or repeated names. Those steps get a `problem`."""
    boxes = [Box(step) for step in steps]
    needs, loops = _without_cycles(_needs_of(boxes))
    for _, position in loops:
        boxes[position].problem = "waits for itself"
    letters = min(max([FEWEST_LETTERS, *(len(step.name) for step in steps)]), MOST_LETTERS)
    box_width = letters * LETTER_WIDTH + AROUND_NAME
    needs = needs if draws_every_need else _without_implied(needs)
    layers = _layers(_blocks(needs), needs)
    blocks = [block for layer in layers for block in layer]
    for block in blocks:
        _fill(block, boxes, box_width)
    width, height = _place(layers)
    for block in blocks:
        for box in (boxes[position] for position in block.members):
            box.x, box.y = box.x + block.x, box.y + block.y
    arrows = [arrow for layer in layers for arrow in _arrows_from(layer)]
    for chain in (block.members for block in blocks if block.is_chain):
        arrows += [_link(boxes[a], boxes[b], box_width) for a, b in pairwise(chain)]
    return Graph(
        boxes=boxes,
        frames=[block for block in blocks if len(block.members) > 1],
        arrows="".join(arrows),
        loops="".join(_loop(boxes[a], boxes[b], box_width) for a, b in loops),
        box_width=box_width,
        letters=letters,
        width=width + LAYER_GAP * bool(loops),
        height=height,
    )


def _needs_of(boxes: Sequence[Box]) -> Needs:
    first: dict[str, int] = {}
    for position, box in enumerate(boxes):
        if first.setdefault(box.step.name, position) != position and box.step.name:
            box.problem = "name is taken"
    for box in boxes:
        if unknown := [name for name in box.step.needs if name not in first]:
            box.problem = f"no step {unknown[0]}"
    return {
        position: {first[name] for name in box.step.needs if name in first}
        for position, box in enumerate(boxes)
    }


def _without_cycles(needs: Needs) -> tuple[Needs, list[tuple[int, int]]]:
    """The steps, each after those it needs; and each (needed, step) that was cut to get there."""
    ordered: Needs = {}
    left, loops = dict(needs), []
    while left:
        if not (ready := [step for step in left if needs[step].isdisjoint(left)]):
            path = [min(left)]
            while (needed := min(needs[path[-1]] & left.keys())) not in path:
                path.append(needed)
            ready = [first := min(path[path.index(needed) :])]  # The cycle's first in the file.
            loops += [(needed, first) for needed in sorted(needs[first] & left.keys())]
        for step in ready:
            ordered[step] = left.pop(step) & ordered.keys()
    return ordered, loops


def _without_implied(needs: Needs) -> Needs:
    ancestors: Needs = {}
    direct = {}
    for step, needed in needs.items():
        implied = set[int]().union(*(ancestors[each] for each in needed))
        ancestors[step], direct[step] = needed | implied, needed - implied
    return direct


def _blocks(needs: Needs) -> list[Block]:
    """Each comes after those that it needs."""
    needed_by: Needs = {step: {other for other in needs if step in needs[other]} for step in needs}
    alike, chains = defaultdict(list), dict[int, list[int]]()
    for step, needed in needs.items():
        alike[frozenset(needed), frozenset(needed_by[step])].append(step)
        goes_on = len(needed) == 1 and len(needed_by[min(needed)]) == 1
        chains[step] = chains[min(needed)] if goes_on else []
        chains[step].append(step)
    frames = [Block(steps) for steps in alike.values() if len(steps) > MOST_SIDE_BY_SIDE]
    frames += [
        Block(chain, is_chain=True)
        for step, chain in chains.items()
        if step == chain[0] and len(chain) > MOST_IN_A_ROW
    ]
    framed = {step: frame for frame in frames for step in frame.members}
    return [*dict.fromkeys(framed.get(step) or Block([step]) for step in needs)]


def _layers(blocks: Sequence[Block], needs: Needs) -> list[list[Block]]:
    block_of = {step: block for block in blocks for step in block.members}
    depths: dict[Block, int] = {}
    lanes: dict[tuple[Block, int], Block] = {}  # The arrows from one block share them.
    layers: dict[int, list[Block]] = defaultdict(list)

    def add(block: Block, depth: int, above: list[Block]) -> None:
        lanes[block, depth], depths[block], block.above = block, depth, above
        layers[depth].append(block)
        for each in above:
            each.below.append(block)

    for block in blocks:
        sources = [*dict.fromkeys(block_of[step] for step in sorted(needs[block.members[0]]))]
        depth = max((depths[source] + 1 for source in sources), default=0)
        for source in sources:
            for passed in range(depths[source] + 1, depth):
                if (source, passed) not in lanes:
                    lanes[source, passed] = Block([])
                    add(lanes[source, passed], passed, [lanes[source, passed - 1]])
        add(block, depth, [lanes[source, depth - 1] for source in sources])
    return [*layers.values()]


def _fill(block: Block, boxes: Sequence[Box], box_width: int) -> None:
    """Places its steps from its own corner, and gives it a size. A chain turns at each edge."""
    padding = MARGIN if len(block.members) > 1 else 0
    gap = ROW_GAP if block.is_chain else GAP // 2
    columns = FRAME_WIDTH // (box_width + gap)
    for index, box in enumerate(boxes[position] for position in block.members):
        row, column = divmod(index, columns)
        if block.is_chain and row % 2:
            column = columns - 1 - column
        box.height = COMPACT_HEIGHT if len(block.members) > MOST_WITH_NOTES else HEIGHT
        box.x, box.y = padding + column * (box_width + gap), padding + row * (box.height + gap)
        block.width = max(block.width, box.x + box_width + padding)
        block.height = box.y + box.height + padding


def _place(layers: Sequence[list[Block]]) -> tuple[int, int]:
    """Each block goes as near as it can to the middle of its neighbours. Gives the whole's size."""
    for layer in layers:
        layer.sort(key=lambda block: _middle(block.above, block))
        _spread(layer, [_middle(block.above, block) for block in layer])
    for layer in reversed(layers):
        _spread(layer, [_middle(block.below, block) for block in layer])
    for layer in layers:
        _spread(layer, [_middle(block.above, block) for block in layer])
    left = min((layer[0].x for layer in layers), default=0)
    y = MARGIN
    for layer in layers:
        for block in layer:
            block.centre, block.y = block.centre - left + MARGIN, y
        y += max(block.height for block in layer) + LAYER_GAP
    right = max((layer[-1].x + layer[-1].width for layer in layers), default=0)
    return right + MARGIN, max(y - LAYER_GAP, 0) + MARGIN


def _middle(neighbours: Sequence[Block], block: Block) -> float:
    return fmean([each.centre for each in neighbours or [block]])


def _spread(layer: Sequence[Block], wanted: Sequence[float]) -> None:
    """Blocks that would overlap move together, to where they want to be on average."""
    offsets = [0, *accumulate((a.width + b.width) / 2 + GAP for a, b in pairwise(layer))]
    groups: list[list[float]] = []
    for centre, offset in zip(wanted, offsets, strict=True):
        groups.append([centre - offset])
        while len(groups) > 1 and fmean(groups[-2]) > fmean(groups[-1]):
            groups[-2:] = [groups[-2] + groups[-1]]
    shifts = [shift for group in groups for shift in [fmean(group)] * len(group)]
    for block, offset, shift in zip(layer, offsets, shifts, strict=True):
        block.centre = round(offset + shift)


def _arrows_from(layer: Sequence[Block]) -> Iterator[str]:
    for block in layer:
        for target in block.below:
            x, to_x, top = round(block.centre), round(target.centre), target.y - LAYER_GAP
            curve = f"C{x} {top + 20} {to_x} {top + 12} {to_x} {target.y - 8}V{target.y}"
            head = ARROWHEADS["down"] if target.members else ""
            yield f"M{x} {block.y + block.height}V{top}{curve}{head}"


def _link(box: Box, following: Box, width: int) -> str:
    if box.x == following.x:
        return f"M{box.x + width // 2} {box.y + box.height}V{following.y}{ARROWHEADS['down']}"
    y = box.y + box.height // 2
    if box.x < following.x:
        return f"M{box.x + width} {y}H{following.x}{ARROWHEADS['right']}"
    return f"M{box.x} {y}H{following.x + width}{ARROWHEADS['left']}"


def _loop(needed: Box, box: Box, width: int) -> str:
    x, y, to_x, to_y = needed.x + width, needed.y + needed.height - 8, box.x + width, box.y + 8
    bend = max(x, to_x) + LAYER_GAP
    return f"M{x} {y}C{bend} {y} {bend} {to_y} {to_x} {to_y}{ARROWHEADS['left']}"
