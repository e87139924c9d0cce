"""The two tables behind every count and every output: the regions that a batch served, and those it judged.

The join adds a row to one of them for each event and each label. All that comes after it reads whole columns.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec import Struct

from stream_cp.conformal.columns import Array, Columns
from stream_cp.conformal.machines.base import Judgement, Judgements
from stream_cp.kinds.base import Kind

_TYPES = dict.fromkeys(["time", "delay"], float) | dict.fromkeys(["row", "position"], int)
_TYPES |= dict.fromkeys(["awaited", "is_default"], bool)


class Prediction(Struct, gc=False):
    """An event's region, with all that must wait for its label."""

    time: float
    # The region, and what the predictor learns from, which is more than that only for a model that learns.
    # Both are None while the batch is only planned.
    region: Any
    pending: Any = None
    # The values of `monitor.slices` and `output.keep`, by path.
    slices: dict[str, str] | None = None
    variant: str | None = None
    # The rest is known only within the event's own batch: its record, and its row among those served.
    event: Any = None
    row: int = -1
    # Whether it is in the audit sample, or None if there is no sampling, and whether it waits for a label.
    audit: bool | None = None
    awaited: bool = True


class Labelled(Struct, gc=False):
    """A prediction that has met a label."""

    prediction: Prediction
    label: Any
    # None while the batch is only planned.
    judgement: Judgement | None
    delay: float
    # How many of the batch's regions came before it.
    position: int
    # The label's record.
    record: Any = None
    is_default: bool = False
    # Where labels may be corrected: what the join keeps of this one, and kept of the one that it replaces.
    applied: Any = None
    replaces: Any = None


class Served:
    """Some regions with their events, in the order that they were served."""

    def __init__(self, kind: Kind[Any], rows: Columns[Prediction], regions: Columns[Any]) -> None:
        self.kind, self.rows, self.regions = kind, rows, regions
        self.is_warm = regions["status"] != "warming_up" if rows else _NONE

    @cached_property
    def sizes(self) -> Array:
        return self.kind.sizes(self.regions) if self else _NONE

    @classmethod
    def of(cls, kind: Kind[Any], rows: Sequence[Prediction]) -> Self:
        """For rows that have their regions."""
        return cls(kind, served_rows(rows), kind.columns([row.region for row in rows]))

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, is_kept: Array) -> Self:
        kept = is_kept.nonzero()[0]
        return (
            self
            if len(kept) == len(self)
            else type(self)(self.kind, self.rows.take(kept), self.regions.take(kept))
        )

    @property
    def ids(self) -> list[str]:
        return [row.event.id for row in self.rows]

    @property
    def bounded_sizes(self) -> Array:
        """The sizes that are finite, of the regions that were not warming up."""
        return self.sizes[self.is_warm & (self.sizes < np.inf)] if self else _NONE


class Judged:
    """Some outcomes with their predictions and regions, in the order that their labels were applied."""

    def __init__(
        self,
        kind: Kind[Any],
        rows: Columns[Labelled],
        predictions: Columns[Prediction],
        regions: Columns[Any],
        judgements: Judgements,
    ) -> None:
        self.kind, self.rows, self.predictions, self.regions = kind, rows, predictions, regions
        self.judgements, self.covered, self.statuses = judgements, judgements.covered, judgements.statuses
        self.labels = rows["label"] if rows else _NONE
        # Whether it counts towards the error rate, which a deferred event does not either.
        self.is_warm = self.statuses != "warming_up" if rows else _NONE
        if rows and kind.defers:
            self.is_warm &= self.statuses != "deferred"

    @cached_property
    def targets(self) -> Array:
        """The error rate that each region promised its label."""
        return self.kind.targets(self.regions, self.labels) if self else _NONE

    @cached_property
    def interval_scores(self) -> Array:
        return self.kind.interval_scores(self.regions, self.labels) if self else _NONE

    @classmethod
    def of(cls, kind: Kind[Any], rows: Sequence[Labelled]) -> Self:
        """For rows that have their regions and their judgements."""
        columns, predictions = judged_rows(kind, rows)
        regions = kind.columns([each.region for each in predictions])
        return cls(kind, columns, predictions, regions, Judgements.of([row.judgement for row in rows]))

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, is_kept: Array) -> Self:
        if len(kept := is_kept.nonzero()[0]) == len(self):
            return self
        tables = self.rows.take(kept), self.predictions.take(kept), self.regions.take(kept)
        return type(self)(self.kind, *tables, Judgements._make(column[kept] for column in self.judgements))

    def first(self) -> Self:
        """Those that replace no other."""
        is_first = [row.replaces is None for row in self.rows]
        return self if all(is_first) else self.only(np.array(is_first))


def served_rows(rows: Sequence[Prediction]) -> Columns[Prediction]:
    return Columns.of(rows, _TYPES)


def judged_rows(kind: Kind[Any], rows: Sequence[Labelled]) -> tuple[Columns[Labelled], Columns[Prediction]]:
    """The columns of these rows, and of their predictions."""
    types = _TYPES if kind.predicts_classes else _WITH_NUMBERS
    return Columns.of(rows, types), Columns.of([row.prediction for row in rows], _TYPES)


_NONE = np.empty(0, bool)
_WITH_NUMBERS = _TYPES | {"label": float}
