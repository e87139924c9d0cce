"""Fits a config to the first records of an input, and warns of what they show that the config lacks."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_cp.backtest.io import header
from stream_cp.backtest.io.sources import VALUES_AT_A_TIME
from stream_cp.config.schema import Config, Events, Labels
from stream_cp.conformal.mistakes import warn
from stream_cp.errors import UsageError
from stream_cp.formats.parsing import Tombstone, parse
from stream_cp.formats.paths import finder
from stream_cp.formats.predictions import left_out, prediction_finder, spelt, sum_to_one, with_prefix
from stream_cp.formats.records import BadRecord, Message
from stream_cp.formats.times import calendar_pattern
from stream_cp.kinds import KINDS
from stream_cp.kinds.values import from_text, is_number

# Ids that repeat in this share of the first records are taken to name a series, and not an event.
_REPEATED_SHARE = 0.2
# How far from 1 rounding usually leaves a sum of probabilities.
_ROUNDING = 0.025


class Sample:
    """The first records of an input that can be parsed."""

    def __init__(self, name: str, messages: Iterable[Message]) -> None:
        self.name = name
        self.records = [*_parsed(messages)]
        self.columns = [*dict.fromkeys(name for fields, _ in self.records for name in fields)]

    def values(self, path: str) -> list[Any]:
        find = finder(path)
        return [find(*record) for record in self.records]

    def has(self, *paths: str) -> bool:
        return all(
            path in self.columns or self.values(path).count(None) < len(self.records) for path in paths
        )


def _parsed(messages: Iterable[Message]) -> Iterator[tuple[dict[str, Any], Message]]:
    values = 0
    for message in messages:
        with suppress(BadRecord, Tombstone):
            yield (fields := parse(message)), message
            if (values := values + len(fields)) >= VALUES_AT_A_TIME:
                return


def label_paths(config: Config, has: Callable[..., bool]) -> Labels:
    """`[labels]`, for a table of labels. `has` says whether that has some columns.

    It may name its columns as the events do, where `[labels]` does not name them.
    """
    own, default = config.labels, Labels()
    if own.id == default.id and has(*config.events.ids):
        own = replace(own, id=config.events.id)
    if own.label == default.label and has(config.events.label):
        own = replace(own, label=config.events.label)
    if own.time is None and (time := config.events.time) and time not in own.ids and has(time):
        own = replace(own, time=time, time_format=config.events.time_format)
    return own


def with_label_paths(config: Config, events: Sample, labels: Sample) -> Config:
    """The config, with the paths of a labels file's columns."""
    own = label_paths(config, labels.has)
    if (time := own.time) != config.labels.time:
        warn(f"{labels.name}: {time!r} is taken as the time at which a label came; if not, set labels.time")
    needed = [(events, "events.id", path) for path in config.events.ids]
    needed += [(labels, "labels.id", path) for path in own.ids] + [(labels, "labels.label", own.label)]
    for sample, key, path in needed + [(labels, "labels.time", own.time)] * bool(own.time):
        if path and sample.records and not sample.has(path):
            raise UsageError(
                f"{sample.name}: no column {path!r} ({key}) among {header.listed(sample.columns)}"
            )
    if any(value is not None for value in events.values(config.events.label)):
        warn(f"{events.name} has labels too, which count only for events that have none in {labels.name}")
    return replace(config, labels=own)


def check_times(sample: Sample, section: str, keys: Events | Labels) -> None:
    """Refuses times that all look like a calendar's digits, which would be read as seconds since 1970."""
    if (
        keys.time
        and not keys.time_format
        and (pattern := calendar_pattern(times := sample.values(keys.time)))
    ):
        raise UsageError(
            f"{sample.name}: a time such as {next(filter(None, times))} in {keys.time!r} could be a date or a"
            f' count of seconds: set {section}.time_format to "{pattern}", or to "s"'
        )


def with_usable_label_times(config: Config) -> Config:
    if config.labels.time is None or config.events.time is not None:
        return config
    warn("labels.time has no effect while events have no time: set events.time, or pass --time")
    return replace(config, labels=replace(config.labels, time=None, time_format=None))


def with_class_columns(config: Config, events: Sample, labels: Sample) -> Config:
    """Where a prefix such as "p_*" takes too much of the columns, or of their names, takes less."""
    path = config.events.prediction
    if not (KINDS[config.task].predicts_classes and isinstance(path, str) and path.endswith("*")):
        return config
    names = {column[len(path) - 1 :]: column for column in with_prefix(events.columns, config)}
    seen = {
        spelt(each) for each in (*events.values(config.events.label), *labels.values(config.labels.label))
    }
    if not config.events.classes and seen & {*names.values()} and not seen & {*map(spelt, names)}:
        names = {column: column for column in names.values()}
    classes = {name: spelt(name) for name in names}
    unseen = [] if config.events.classes else [name for name in names if classes[name] not in seen]
    others = [name for name in unseen if _is_no_probability(name, names, classes, events)]
    if KINDS[config.task].label_is_a_class:
        others += _beyond_one({name: names[name] for name in names if name not in others}, unseen, events)
    kept = {name: column for name, column in names.items() if name not in others}
    # Where records name different classes, the sample may not have them all.
    named = {sum(column in fields for column in names.values()) for fields, _ in events.records}
    if others and kept and named <= {0, len(names)}:
        warn(f"{events.name}: {left_out(path, [names[name] for name in others])}")
        return replace(config, events=replace(config.events, prediction=kept))
    if len(path) > 1 and kept and [*kept] == [*kept.values()]:
        warn(f"{events.name}: labels have the prefix too, so events.classes is taken as {_toml([*kept])}")
        return replace(config, events=replace(config.events, classes=tuple(kept)))
    return config


def _beyond_one(columns: dict[str, str], unseen: list[str], events: Sample) -> list[str]:
    """Those of the `unseen` columns that would take the sum past 1, if the rest then sum to 1."""
    rows = []
    for fields, _ in events.records[:100]:
        with suppress(TypeError, ValueError, OverflowError):
            rows.append([float(from_text(fields.get(column))) for column in columns.values()])
    if not rows or not np.isfinite(rows).all() or np.abs(rows).max() > 1e100:
        return []
    values = dict(zip(columns, np.transpose(rows), strict=True))
    in_doubt = sorted(values.keys() & unseen, key=lambda name: (np.abs(values[name]).mean(), name))
    total, dropped = sum((values[name] for name in values.keys() - in_doubt), np.zeros(len(rows))), []
    for name in in_doubt:
        # Rounding moves a sum either way, and a few rows may be bad.
        median, most = np.quantile(total + values[name], [0.5, 0.9])
        if values[name].min() < 0 or median > 1 + _ROUNDING or most > 1 + 5 * _ROUNDING:
            dropped.append(name)
        else:
            total += values[name]
    return dropped if np.median(abs(total - 1)) <= _ROUNDING and len(values) - len(dropped) > 1 else []


def _is_no_probability(
    name: str, columns: dict[str, str], classes: dict[str, str | None], events: Sample
) -> bool:
    """Whether a column holds only text, or always names one of the other classes, as a decision does."""
    rows = [fields for fields, _ in events.records if fields.get(columns[name]) is not None]
    own = [fields[columns[name]] for fields in rows]
    if all(isinstance(value, str) and not is_number(value.replace(",", ".")) for value in own):
        return bool(own)
    if spelt(own[0]) not in classes.values():
        return False
    rest = {classes[other]: column for other, column in columns.items() if other != name}
    if len(rest) < 2 or not all(spelt(value) in rest for value in own):
        return False
    if not is_number(name) and all(sum_to_one(map(fields.get, rest.values())) for fields in rows):
        return True
    with suppress(TypeError, ValueError):
        by_class = [
            {label: from_text(fields.get(column)) for label, column in rest.items()} for fields in rows
        ]
        return all(
            each[spelt(value)] == max(each.values()) for each, value in zip(by_class, own, strict=True)
        )
    return False


def warn_of_repeated_ids(config: Config, events: Sample) -> None:
    """Names the column that would tell the events of one id apart, as the date does for a series."""
    ids, variant = config.events.ids, [*filter(None, [config.events.variant])]
    if not events.has(*ids) or len(
        {*zip(*(map(str, events.values(path)) for path in ids), strict=True)}
    ) == len(events.records):
        return
    find = prediction_finder(config)
    rows = [index for index, record in enumerate(events.records) if find(*record) is not None]

    def distinct(paths: Sequence[str]) -> int:
        columns = [events.values(path) for path in paths]
        return len({tuple(str(column[row]) for column in columns) for row in rows})

    if distinct([*ids, *variant]) >= (1 - _REPEATED_SHARE) * len(rows):
        return
    for column in filter(None, [config.events.time, *(c for c in events.columns if c not in config.paths)]):
        if distinct([*ids, *variant, column]) > (1 - _REPEATED_SHARE / 4) * len(rows) and _can_be_id(
            events.values(column)
        ):
            warn(
                f"{events.name}: ids repeat, and only the first event of each is served. If {column!r} tells"
                f" them apart, set events.id = {_toml([*ids, column])}"
                + (
                    ""
                    if variant or column == config.events.time
                    else ", or events.variant if it names a model"
                )
            )
            return


def _can_be_id(values: Iterable[Any]) -> bool:
    return not any(isinstance(each, float) or (is_number(str(each)) and "." in str(each)) for each in values)


def _toml(names: list[str]) -> str:
    return json.dumps(names, ensure_ascii=False)
