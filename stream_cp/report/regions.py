"""Draws each event's region and label along the stream, for `Backtest.plot` and the report."""

import reprlib
from collections import Counter
from itertools import chain
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from stream_cp.conformal.values import LARGEST
from stream_cp.report.axes import ERRORS, LINE, as_dates, show_dates
from stream_cp.report.terminal import printable

Table = dict[str, NDArray[Any]]

_REGION, _MOST_CLASSES = "#b9d0ec", 20


def only(table: Table, column: str, wanted: Any) -> Table:
    """The rows of one group or variant. `wanted` may be None if there is just one."""
    names = sorted({*table.get(column, ())} - {None})
    if wanted is None and len(names) < 2:
        return table
    if not names:
        raise ValueError(f"{column} is {wanted!r}, but events.{column} is not set")
    if wanted is None or str(wanted) not in names:
        raise ValueError(f"a plot shows one {column}: set {column} to one of {reprlib.repr(names)}")
    rows = table[column] == str(wanted)
    return {name: values[rows] for name, values in table.items()}


def draw(table: Table, axes: Axes) -> None:
    """`table` has the columns of intervals or of sets."""
    if "time" in table:
        order = np.argsort(table["time"], kind="stable")
        table = {name: values[order] for name, values in table.items()}
    if "time" in table and (x := as_dates(table["time"])) is not None:
        show_dates(axes)
    else:
        x = np.arange(len(table["covered"]))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("event")
    rows, heights = (_sets if "set" in table else _intervals)(table, x, axes)
    is_covered, dot = np.ma.filled(table["covered"], False)[rows], 3 if len(x) < 2_000 else 1
    for chosen, name, color in ((is_covered, "covered", "black"), (~is_covered, "missed", ERRORS)):
        axes.plot(x[rows[chosen]], heights[chosen], ".", color=color, markersize=dot, label=f"label, {name}")
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=4,
        frameon=False,
        columnspacing=1,
        handlelength=1,
        borderpad=0,
        markerscale=6 / dot,
    )


def _intervals(table: Table, x: NDArray[Any], axes: Axes) -> tuple[NDArray[Any], NDArray[Any]]:
    """Draws the regions, and gives the row and the height of each label. An open end reaches the edge."""
    lower, upper, labels = table["lower"], table["upper"], np.ma.filled(table["label"], np.nan)
    values = np.concatenate([lower, upper, labels, table["prediction"]])
    finite = values[np.isfinite(values)].clip(-LARGEST, LARGEST)
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    margin = 0.05 * (high - low or abs(high) or 1.0)
    limits = low - margin, high + margin
    ends = np.clip(lower, *limits), np.clip(upper, *limits)
    axes.fill_between(x, *ends, where=lower <= upper, step="mid", color=_REGION, label="interval")
    axes.plot(x, table["prediction"], color=LINE, linewidth=0.8, label="prediction")
    axes.set_ylim(*limits)
    return (rows := np.flatnonzero(~np.isnan(labels))), labels[rows]


def _sets(table: Table, x: NDArray[Any], axes: Axes) -> tuple[NDArray[Any], NDArray[Any]]:
    """The same for sets, with a line for each of the commonest classes."""
    labels = [() if each is None else (each,) if isinstance(each, str) else each for each in table["label"]]
    counts = Counter(chain(*labels)) + Counter(dict.fromkeys(chain(*table["set"]), 1))
    names = sorted(name for name, _ in counts.most_common(_MOST_CLASSES))
    heights = {name: height for height, name in enumerate(names)}

    def places(classes: Any) -> NDArray[Any]:
        pairs = [(row, heights[name]) for row, each in enumerate(classes) for name in each if name in heights]
        return np.array(pairs, int).reshape(-1, 2).T

    rows, at = places(table["set"])
    axes.vlines(x[rows], at - 0.35, at + 0.35, color=_REGION, label="set")
    axes.set_yticks(range(len(names)), [*map(printable, names)], parse_math=False)
    rows, at = places(labels)
    return rows, at
