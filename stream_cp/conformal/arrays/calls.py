"""`predict_many`, `update_many` and `calibrate`. Each tries NumPy, and otherwise takes a row at a time.

`regions_type` is `PredictionSets` or `PredictionIntervals`. A helper gives None where NumPy will not do.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any, TypeVar

import numpy as np

from stream_cp.conformal.arrays import columns
from stream_cp.conformal.arrays.batch import Batch, Regions
from stream_cp.conformal.arrays.columns import Codes, Column, Flags, Floats, Predictions
from stream_cp.conformal.machines.base import ConfidenceMachine
from stream_cp.conformal.machines.intervals import IntervalMachine
from stream_cp.conformal.machines.sets import SetMachine
from stream_cp.conformal.mistakes import RepeatedUpdates
from stream_cp.conformal.storage import Key
from stream_cp.conformal.values import as_seconds, check_group

Machine = SetMachine | IntervalMachine
RegionsT = TypeVar("RegionsT", bound=Regions[Any])


def predict_many(
    regions_type: type[RegionsT], machine: Machine, predictions: Any, groups: Any, times: Any
) -> RegionsT:
    predictions, groups = regions_type._batch_type.read_input(machine, predictions), read_groups(groups)
    times = None if times is None else _read_times(times)
    with _undoing_draws(machine):
        # With smoothing or sharpening, each row has a threshold or a correction of its own.
        batch = (
            None
            if machine.options.smoothed or machine.is_sharpened or machine.watcher
            else _batch(regions_type, machine, predictions)
        )
        if batch and (codes := _encode_groups(groups, batch.size)):
            _check_length("times", times, batch.size)
            regions = batch.predict(machine, codes)
            if isinstance(regions, regions_type):
                regions._batch, regions._groups, regions._group_codes = batch, groups, codes.of_row
                return regions
        made = _predict_each(machine, predictions, groups, times)
    looped = regions_type._from_regions(machine, made)
    looped._built = dict(enumerate(made))
    return looped


def calibrate_by_row(machine: ConfidenceMachine[Any], predictions: Any, labels: Any, groups: Any) -> None:
    """`calibrate` for a machine that takes no arrays."""
    machine.calibrate(columns.rows_of(predictions), columns.rows_of(labels), read_groups(groups))


def update_many(
    regions_type: type[Regions[Any]],
    machine: Machine,
    repeats: RepeatedUpdates,
    regions: Iterable[Any],
    labels: Any,
) -> Flags:
    regions = regions if isinstance(regions, regions_type) else list(regions)
    labels = columns.read_column(labels, "labels")
    if len(regions) != len(labels):
        raise ValueError(f"regions and labels differ in length: {len(regions)} and {len(labels)}")
    # A controller learns from each outcome against the pool as it was then, so adaptation needs the loop.
    batch = (
        regions._batch
        if isinstance(regions, regions_type) and not (machine.adapting or machine.watcher)
        else None
    )
    if isinstance(regions, regions_type) and batch and not batch.templates[0]._marks:
        rows, read = regions._rows, batch.read_labels(machine, labels)
        groups = None if regions._groups is None else [regions._groups[row] for row in rows.tolist()]
        codes = _encode_groups(groups, len(rows))
        same_score = batch.score_name == machine.options.score
        if read is not None and codes and same_score and _adds_like_update(machine, codes, read):
            regions._note_update(repeats)
            scores = batch.scores(machine, rows, read)
            if machine.adapt != "on_drift":
                _add(machine, codes, read, scores)
            elif (taken := machine.add_labelled(_keys(machine, codes, read), scores.tolist())) < len(rows):
                for region, label in _check_each(regions_type, machine, regions[taken:], labels[taken:]):
                    machine.update(region, label)
            return batch.covered(rows, read)
    checked = _check_each(regions_type, machine, regions, labels)
    if isinstance(regions, Regions):
        regions._note_update(repeats)
    else:
        repeats.note_many(regions)
    return np.array([machine.update(region, label)[0] for region, label in checked], np.bool_)


def calibrate(
    regions_type: type[Regions[Any]], machine: Machine, predictions: Any, labels: Any, groups: Any
) -> None:
    predictions = regions_type._batch_type.read_input(machine, predictions)
    labels, groups = columns.read_column(labels, "labels"), read_groups(groups)
    if (batch := _batch(regions_type, machine, predictions)) and batch.size == len(labels):
        read, codes = batch.read_labels(machine, labels), _encode_groups(groups, batch.size)
        if read is not None and codes:
            batch.draw(machine)
            _add(machine, codes, read, batch.scores(machine, np.arange(batch.size), read))
            return
    machine.calibrate(columns.each_row(predictions), columns.as_list(labels), groups)


def _batch(regions_type: type[Regions[Any]], machine: Any, predictions: Predictions) -> Batch[Any] | None:
    batch = None if callable(machine.options.score) else regions_type._batch_type.of(machine, predictions)
    return batch if batch and batch.size else None


def read_groups(groups: Any) -> list[Any] | None:
    # A list as a group is a mistake for a tuple, which `predict` refuses too, and not a row of one entry.
    return None if groups is None else columns.as_list(columns.read_column(groups, "groups", (np.ndarray,)))


def _read_times(times: Any) -> list[float]:
    seconds: list[float] = []
    with _naming_the_row(seconds):
        for time in times:
            seconds.append(as_seconds(time))
    return seconds


def _check_length(name: str, column: list[Any] | None, size: int) -> None:
    if column is not None and len(column) != size:
        raise ValueError(f"predictions and {name} differ in length: {size} and {len(column)}")


def _encode_groups(groups: list[Any] | None, size: int) -> Codes | None:
    if groups is None:
        return Codes([None], np.zeros(size, np.intp))
    return columns.encode(groups) if len(groups) == size else None


def _adds_like_update(machine: Machine, groups: Codes, labels: Any) -> bool:
    """Whether `_add` would do just what `update` does on each row.

    False if a class may get no pool: `update` drops its score, and `_add` copies it to the shared pool.
    """
    if not (machine.by_label and machine.options.fallback):
        return True
    return machine.has_room(groups.distinct, len(labels.codes.distinct))


def _keys(machine: Machine, groups: Codes, labels: Any) -> Iterator[Key]:
    """Each row's group and, by label, its class."""
    classes = _each(labels.codes) if machine.by_label else repeat(None)
    return zip(_each(groups), classes, strict=False)


def _each(codes: Codes) -> Iterator[Any]:
    return map(codes.distinct.__getitem__, codes.of_row.tolist())


def _add(machine: Machine, groups: Codes, labels: Any, scores: Floats) -> None:
    """Adds each score under its group and, by label, its class."""
    classes = labels.codes if machine.by_label else Codes([None], np.zeros_like(groups.of_row))
    pairs = groups.of_row * len(classes.distinct) + classes.of_row
    order = np.argsort(pairs, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(pairs[order])) + 1) if len(order) else []
    runs.sort(key=lambda rows: rows[0])  # the first groups to get a label are those that get pools
    keys = [
        (groups.distinct[groups.of_row[rows[0]]], classes.distinct[classes.of_row[rows[0]]]) for rows in runs
    ]
    machine.add_scores(dict(zip(keys, runs, strict=True)), scores)


def _predict_each(
    machine: Machine, predictions: Predictions, groups: list[Any] | None, times: list[float] | None
) -> list[Any]:
    checked: list[Any] = []
    with _naming_the_row(checked):
        for prediction in columns.each_row(predictions):
            checked.append(machine.read(prediction))
    _check_length("groups", groups, len(checked))
    _check_length("times", times, len(checked))
    valid: list[None] = []
    with _naming_the_row(valid):
        for group in groups or ():
            check_group(group)
            valid.append(None)
    regions: list[Any] = []
    with _naming_the_row(regions):
        for prediction, group, time in zip(
            checked, groups or repeat(None), times or repeat(None), strict=False
        ):
            regions.append(machine.predict(prediction, group, time))
    return regions


def _check_each(
    regions_type: type[Regions[Any]], machine: Any, regions: Iterable[Any], labels: Column
) -> list[tuple[Any, Any]]:
    checked: list[tuple[Any, Any]] = []
    with _naming_the_row(checked):
        for region, raw in zip(regions, columns.as_list(labels), strict=True):
            if not isinstance(region, regions_type._region_type):
                raise TypeError(
                    f"regions must hold a {regions_type._region_type.__name__} for each row, not {region!r}"
                )
            label = machine.read_label(region, raw)
            machine.score(region, label)  # a user's function may fail, and must do so before anything changes
            checked.append((region, label))
    return checked


@contextmanager
def _naming_the_row(done: list[Any]) -> Iterator[None]:
    """Adds to an error the row that raised it, which is the first that is not in `done`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"row {len(done)}: {error}") from None
    except Exception as error:
        error.add_note(f"in row {len(done)}")
        raise


@contextmanager
def _undoing_draws(machine: Machine) -> Iterator[None]:
    """Gives back the random draws if the call fails, so that it changes nothing."""
    counts = machine.taus.count, machine.score_draws.count
    try:
        yield
    except BaseException:
        machine.taus.count, machine.score_draws.count = counts
        raise
