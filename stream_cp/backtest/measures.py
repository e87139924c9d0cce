"""Measures several backtests of one input on the same events: those that all of them judged once warm."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_cp.backtest.event_table import EventTable, Fields, Numbering
from stream_cp.config.schema import Config
from stream_cp.counting.batches import BY_TIME, slices_of
from stream_cp.counting.tables import Served
from stream_cp.engine.operator import Operator
from stream_cp.kinds.base import Kind
from stream_cp.monitoring.slices import SIZE_SLICES, span_of

# A stretch is this share of the events. Neither a stretch nor a slice has fewer events than FEWEST.
STRETCH_SHARE, FEWEST = 0.05, 100

Indices = NDArray[np.intp]


class Measures(Struct, frozen=True):
    """One backtest's figures over the common events. Its fields are keys of `compare --json`.

    `worst_stretch` and `worst_slice` are coverages. An unbounded interval makes the last two infinite.
    """

    events: int
    coverage: float | None = None
    worst_stretch: float | None = None
    worst_slice: float | None = None
    worst_slice_name: str | None = None
    mean_size: float | None = None
    interval_score: float | None = None


class Measured(EventTable):
    """What the measures need of each event of one backtest."""

    def __init__(self, operator: Operator, numbering: Numbering) -> None:
        super().__init__(operator, partial(_columns, operator.config, operator.kind), numbering)

    def is_comparable(self) -> NDArray[np.bool_]:
        """Choices act on different events, so decisions are compared on all."""
        return np.ones(len(self), bool) if self.kind.defers else self.outcome("warm", bool).filled(False)


def measure(tables: Sequence[Measured]) -> list[Measures]:
    if not all(tables):
        return [Measures(0)] * len(tables)
    common = reduce(
        lambda some, own: some[np.isin(some, own)],
        (table.numbering.places[table.is_comparable()] for table in tables),
    )
    if not len(common):
        return [Measures(0)] * len(tables)
    of_common = {}
    for numbering in {table.numbering for table in tables}:
        order = numbering.places.argsort(kind="stable")
        of_common[numbering] = order[numbering.places.searchsorted(common, sorter=order)]
    rows = [of_common[table.numbering] for table in tables]
    slices = dict(_slices(tables, rows))
    return [_measures(table, own, slices) for table, own in zip(tables, rows, strict=True)]


def _measures(table: Measured, rows: Indices, slices: dict[str, Indices]) -> Measures:
    is_judged = table.outcome("warm", bool).filled(False)[rows]
    all_covered = table.outcome("covered", bool).data[rows]
    if not len(covered := all_covered[is_judged]):
        return Measures(len(rows), mean_size=0.0)
    length = min(max(int(STRETCH_SHARE * len(covered)), FEWEST), len(covered))
    so_far = np.append(0, covered.cumsum())
    judged = {name: among[is_judged[among]] for name, among in slices.items()}
    by_slice = {
        name: float(all_covered[among].mean()) for name, among in judged.items() if len(among) >= FEWEST
    }
    worst = min(by_slice, key=by_slice.__getitem__, default=None)
    with np.errstate(over="ignore"):
        size = table.column("size")[rows].mean()
        score = table.outcome("interval_score", float).filled(np.nan)[rows].mean()
    return Measures(
        events=len(rows),
        coverage=float(covered.mean()),
        worst_stretch=float((so_far[length:] - so_far[:-length]).min() / length),
        worst_slice=by_slice[worst] if worst else None,
        worst_slice_name=worst,
        mean_size=float(size),
        interval_score=None if np.isnan(score) else float(score),
    )


def _slices(tables: Sequence[Measured], rows: Sequence[Indices]) -> Iterator[tuple[str, Indices]]:
    """Each slice's name, and the indices of its events.

    Every choice is held to the same slices: the groups and slices of all, the classes, and the tenths.
    """
    first, by_subject = tables[0], {}
    for table, own in zip(tables, rows, strict=True):
        for name in table.names:
            if name.startswith("by "):
                by_subject[name.removeprefix("by ")] = table.column(name)[own]
    if first.kind.defers:  # each choice asks for the labels of other events
        by_subject["likeliest class"] = first.column("guess")[rows[0]]
    elif first.kind.label_is_a_class:
        by_subject["class"] = first.outcome("label", object).data[rows[0]]
    for subject, values in by_subject.items():
        codes: dict[str, int] = {}
        coded = np.array([codes.setdefault(value, len(codes)) for value in values])
        counts = np.bincount(coded)
        for value, code in codes.items():
            if counts[code] >= FEWEST:
                yield f"{subject} {value}", np.flatnonzero(coded == code)
    if first.kind.defers or not first.kind.takes_labels:  # the size of a score decides the answer
        return
    magnitudes = first.column("magnitude")[rows[0]]
    parts = min(SIZE_SLICES, max(len(magnitudes) // FEWEST, 1))
    part_of = np.quantile(magnitudes, np.arange(1, parts) / parts).searchsorted(magnitudes)
    for part in np.flatnonzero(np.bincount(part_of) >= FEWEST):
        among = np.flatnonzero(part_of == part)
        yield (
            f"{first.kind.magnitude_name} {span_of(magnitudes[among].min(), magnitudes[among].max())}",
            among,
        )


def _columns(config: Config, kind: Kind[Any], served: Served) -> Fields:
    magnitudes = kind.profile(served.regions, served.sizes)["magnitude"]
    columns: dict[str, Any] = {"size": served.sizes, "magnitude": np.asarray(magnitudes, float)}
    if kind.defers:
        columns["guess"] = kind.promised_classes(served.regions, np.empty(0))
    if config.events.groups:
        columns[f"by {'/'.join(config.events.groups)}"] = served.regions["group"]
    if config.events.variant:
        columns["by variant"] = served.rows["variant"]
    for path in config.monitor.slice_paths:
        columns[f"by {path[1:] if path in BY_TIME else path}"] = slices_of(path, served.rows)
    return columns
