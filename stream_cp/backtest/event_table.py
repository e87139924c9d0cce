"""Collects a row for each event of a backtest, and adds its label and outcome when they come."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.config.schema import Config
from stream_cp.counting.tables import Judged, Served
from stream_cp.engine.operator import Operator
from stream_cp.engine.results import Results
from stream_cp.formats.outputs import Column, Outputs

Fields = Mapping[str, Column]

# Goes before the path in the name of a column from `output.keep`.
_KEPT = "kept_"
# The fields of a region that can be maps of numbers, and what goes before each key in its column's name.
MAP_PREFIXES = {"p_values": "p_value_", "adjusted": "adjusted_", "quantiles": "quantile_"}


class Numbering:
    """Numbers the events in the order served, and finds the event of each outcome."""

    def __init__(self, config: Config) -> None:
        self.size, self._revises = 0, bool(config.labels.revise_within)
        # For each batch, the number of each outcome's event. It is -1 if an earlier run had that event.
        self.of_outcomes: list[NDArray[np.int64]] = []
        # The number of each event whose label was not asked for, with that label.
        self.unasked: dict[int, Any] = {}
        self._places: list[NDArray[np.int64]] = []
        # The number of each id, with its variant, that can still get an outcome in a later batch.
        self._waiting: dict[tuple[str, str | None], int] = {}

    def add(self, results: Results) -> None:
        served, judged, first = results.served, results.judged, self.size
        is_waiting = np.ones(len(served), bool)
        row_of = self._waiting.get if self._revises else self._waiting.pop
        if judged:
            rows = judged.predictions["row"].copy()
            is_own = rows >= 0
            is_waiting[rows[is_own]] = self._revises
            rows += first
            earlier = judged.rows.rows(np.flatnonzero(~is_own))
            rows[~is_own] = [row_of((each.record.id, each.prediction.variant), -1) for each in earlier]
            self.of_outcomes.append(rows)
        if served:
            self.size += len(served)
            waiting = served.rows.rows(np.flatnonzero(is_waiting))
            self._waiting.update({(each.event.id, each.variant): first + each.row for each in waiting})
            # The hash of a row's number is that number. That of a line's name tells it from the others.
            self._places.append(np.array([hash(row.event.message.position) for row in served.rows]))

        for label, variant in results.unasked:
            if (number := row_of((label.id, variant), -1)) >= 0:
                self.unasked[number] = label.label

    @property
    def places(self) -> NDArray[np.int64]:
        """A number for each event's place in the input: for a frame, that of its row."""
        return _whole(self._places)


class EventTable:
    """A row for each event, with its label and outcome. `columns_of` gives a batch's own columns.

    Tables that share a join share their `numbering`, which must be given the same batches.
    """

    def __init__(
        self, operator: Operator, columns_of: Callable[[Served], Fields], numbering: Numbering
    ) -> None:
        # Not the operator itself, whose tables would then live as long as this one.
        self._config, self.kind, self._columns_of = operator.config, operator.kind, columns_of
        self.numbering = numbering
        # Each batch's piece of each column. The outcomes' columns have a row for each outcome.
        self._events = defaultdict[str, list[Any]](list)
        self._outcomes = defaultdict[str, list[Any]](list)

    def __len__(self) -> int:
        return self.numbering.size

    def add(self, results: Results) -> None:
        for name, column in self._outcome_columns(results.judged).items() if results.judged else ():
            self._outcomes[name].append(column)
        for name, values in self._columns_of(results.served).items() if results.served else ():
            self._events[name].append(as_array(values))

    @property
    def names(self) -> list[str]:
        return [*self._events]

    def column(self, name: str) -> NDArray[Any]:
        return _whole(self._events[name])

    def outcome(self, name: str, dtype: type) -> "np.ma.MaskedArray[Any, Any]":
        """What each event's latest label has shown. It is masked where there is none."""
        values: NDArray[Any] = np.zeros(len(self) + 1, dtype)  # the spare row is for an earlier run's events
        lacks = np.ones(len(self) + 1, bool)
        for rows, piece in zip(self.numbering.of_outcomes, self._outcomes[name], strict=False):
            values[rows], lacks[rows] = piece, False
        return np.ma.MaskedArray(values[:-1], lacks[:-1])

    def _outcome_columns(self, judged: Judged) -> dict[str, Any]:
        columns = {"label": judged.labels, "covered": judged.covered, "warm": judged.is_warm}
        if self.kind.has_intervals:
            columns["interval_score"] = judged.interval_scores
        if self._config.labels.default is not None:
            columns["default"] = judged.rows["is_default"]
        return columns


class RegionTable(EventTable):
    """The table of `--table` and of `stream_cp.replay`: each event's region, and what became of it."""

    def __init__(self, operator: Operator) -> None:
        super().__init__(operator, partial(_region_columns, operator.outputs), Numbering(operator.config))

    def add(self, results: Results) -> None:
        self.numbering.add(results)
        super().add(results)

    def all_columns(self) -> dict[str, NDArray[Any]]:
        """Where a value is missing, an array of objects has None, and any other is masked."""
        columns = flattened({name: self.column(name) for name in self.names})
        if not self.kind.takes_labels:
            return {name: all for name, all in columns.items() if name != "size"}
        labels = self.outcome("label", float if self.kind.has_intervals else object)
        columns["label"] = (
            labels if self.kind.has_intervals else np.where(labels.mask, np.array(None), labels.data)
        )
        columns["covered"] = self.outcome("covered", bool)
        if self.kind.defers:
            columns["label"], columns["covered"] = self._judged_decisions(columns["label"])
            del columns["size"]
        if self._config.labels.default is not None:
            columns["default"] = self.outcome("default", bool).data
        return columns | (
            {"interval_score": self.outcome("interval_score", float)} if self.kind.has_intervals else {}
        )

    def _judged_decisions(self, asked: NDArray[Any]) -> tuple[NDArray[Any], "np.ma.MaskedArray[Any, Any]"]:
        """Each event's label, asked for or not, and whether its decision was right if it has both.

        With `labels.default`, only labels of the other classes come unasked. That is a biased sample, so
        those are shown and not judged.
        """
        labels, decisions, unasked = asked.copy(), self.column("decision"), self.numbering.unasked
        classes = {*decisions.tolist(), *labels.tolist()}
        spelt = {each: self.kind.match_label(each, classes, closed=False) for each in {*unasked.values()}}
        labels[[*unasked]] = [*map(spelt.__getitem__, unasked.values())]
        unbiased = labels if self._config.labels.default is None else asked
        lacks = np.equal(unbiased, np.array(None)) | np.equal(decisions, np.array(None))
        return labels, np.ma.MaskedArray(labels == decisions, lacks)


def _whole(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    pieces[:] = [np.concatenate(pieces)] if len(pieces) > 1 else pieces
    return np.asarray(pieces[0])


def as_array(values: Column) -> NDArray[Any]:
    return values if isinstance(values, np.ndarray) else np.fromiter(values, object, len(values))


def for_a_table(fields: Fields) -> dict[str, Column]:
    """The fields of regions or outcomes, with the id and the time first and a column for each kept one."""
    columns = {**fields}
    columns.pop("empty", None)  # the ends tell
    kept: list[dict[str, Any]] = [json.loads(bytes(each or b"{}")) for each in columns.pop("kept", ())]
    if kept:
        paths = dict.fromkeys(chain.from_iterable(kept))
        columns |= {_KEPT + path: [each.get(path) for each in kept] for path in paths}
    times = {"time": columns.pop("time")} if "time" in columns else {}
    return {"id": columns.pop("id"), **times, **columns}


def flattened(columns: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Whole columns from `for_a_table`, with one for each key of a map, and one type for each kept field."""
    for field, prefix in MAP_PREFIXES.items():
        if field in columns and columns[field].dtype == object:
            maps = [each or {} for each in columns.pop(field)]
            for name in dict.fromkeys(chain.from_iterable(maps)):
                values = np.array([each.get(name) for each in maps], float)
                columns[prefix + name] = np.ma.MaskedArray(values, np.isnan(values))
    return columns | {name: _of_one_type(all) for name, all in columns.items() if name.startswith(_KEPT)}


def _region_columns(outputs: Outputs, served: Served) -> Fields:
    return for_a_table(outputs.region_columns(served)) | {"size": served.sizes}


def _of_one_type(values: NDArray[Any]) -> NDArray[Any]:
    """A frame's column has one type. So values of several, lists, maps and huge numbers become text."""
    types = {*map(type, values)} - {type(None)}
    largest = max(abs(value) for value in values if type(value) is int) if int in types else 0
    if types == {int, float} and largest <= 2**53:
        return np.array([None if value is None else float(value) for value in values], object)
    if len(types) <= 1 and not types & {list, dict} and largest < 2**63:
        return values
    return np.array(
        [each if each is None or type(each) is str else json.dumps(each) for each in values], object
    )
