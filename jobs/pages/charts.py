"""Geometry for the SVG charts. It is all in percent, so a chart fits any width undistorted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import count, pairwise
from typing import NamedTuple

from django.utils.safestring import SafeString

ROUND_SECONDS = (30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 28800, 43200, 86400)


class Column(NamedTuple):
    label: str
    title: str
    parts: Sequence[tuple[str, float]]  # A CSS class and a value, from the bottom up.
    link: str = ""


class Bar(NamedTuple):
    title: str
    link: str
    boxes: SafeString


@dataclass
class Chart:
    summary: str
    bars: list[Bar]
    levels: list[tuple[str, str]]  # Each grid line's y and text.
    labels: list[tuple[str, str]]  # Each x and text along the bottom.
    is_empty: bool


def percent(fraction: float) -> str:
    return f"{fraction * 100:.2f}%"


def round_number(value: float) -> float:
    """The smallest of 2, 4, 6 or 10 times a power of ten that is at least `value`."""
    steps = (factor * 10.0**power for power in count(-3) for factor in (2, 4, 6, 10))
    return next(step for step in steps if step >= value)


def round_seconds(value: float) -> float:
    fitting = (step for step in ROUND_SECONDS if value > 20 and step >= value)
    return next(fitting, round_number(value))


def column_chart(
    summary: str,
    columns: Sequence[Column],
    format_value: Callable[[float], str] = "{:,.0f}".format,
    ceiling: Callable[[float], float] = lambda most: round_number(max(most, 2)),
) -> Chart:
    most = max((sum(value for _, value in column.parts) for column in columns), default=0)
    top, step = ceiling(most), 1 / max(len(columns), 1)
    bars = [
        Bar(column.title, column.link, _stack(column, top, (index + 0.14) * step, 0.72 * step))
        for index, column in enumerate(columns)
        if column.parts
    ]
    stride = max(1, -(-len(columns) // 5))
    labels = [
        (percent((index + 0.5) * step), columns[index].label)
        for index in range(stride // 2, len(columns), stride)
    ]
    levels = [
        (percent(1 - share), format_value(top * share) if share else "0") for share in (1, 0.5, 0)
    ]
    return Chart(summary, bars, levels, labels, not bars)


def _stack(column: Column, top: float, left: float, width: float) -> SafeString:
    """A column's rectangles. Built here, because a template is slow over hundreds of them."""
    # Each part has a least height, so that one failure among thousands of runs is visible.
    edges = [0.0]
    for _, value in column.parts:
        edges.append(edges[-1] + max(value / top, 0.012))
    place = f'x="{percent(left)}" width="{percent(width)}" rx="1"'
    boxes = (
        f'<rect class="{escape(css)}" {place} y="{percent(1 - upper)}"'
        f' height="{percent(upper - lower)}"/>'
        for (css, _), (lower, upper) in zip(column.parts, pairwise(edges), strict=True)
    )
    return SafeString("".join(boxes))
