"""Finds an event's prediction or features, which may be gathered from several fields."""

from collections.abc import Collection, Iterable
from math import nan
from typing import Any

from stream_cp.config.schema import Config, Events, Labels
from stream_cp.conformal.mistakes import warn
from stream_cp.formats.paths import Finder, finder, unless_all_null
from stream_cp.formats.records import Message
from stream_cp.kinds import KINDS
from stream_cp.kinds.values import as_class, from_text, is_number

ALL_FIELDS = "*"


def prediction_finder(config: Config) -> Finder:
    """Finds the prediction. If the default path has none, it takes a field named after each class."""
    events, names = config.events, [*map(str, config.events.classes)]
    if isinstance(events.prediction, str) and events.prediction.endswith("*"):
        return _ByPrefix(config, names)
    find = finder(events.prediction)
    if isinstance(events.prediction, dict) and KINDS[config.task].predicts_classes:
        return lambda fields, message: _whole(find(fields, message))
    if not names or events.prediction != Events().prediction:
        return find

    def or_by_class(fields: dict[str, Any], message: Message) -> Any:
        found = find(fields, message)
        if found is None and all(name in fields for name in names):
            return _whole({name: fields[name] for name in names})
        return found

    return or_by_class


def with_prefix(names: Iterable[str], config: Config) -> list[str]:
    """Those of these fields that the prefix in `events.prediction` matches."""
    prefix, others = str(config.events.prediction)[:-1].casefold(), _other_paths(config)
    return [name for name in names if name.casefold().startswith(prefix) and name not in others]


def _other_paths(config: Config) -> set[str | None]:
    events = config.events
    return {
        *events.ids,
        events.label,
        events.time,
        config.labels.time,
        events.threshold,
        *config.naming_paths,
    }


def _whole(gathered: dict[str, Any] | None) -> dict[str, Any] | None:
    """A blank among a prediction's columns is refused, as NaN. Only in a map is it a class left out."""
    if not unless_all_null(gathered or {}):
        return None
    return {name: nan if value is None else value for name, value in (gathered or {}).items()}


class _ByPrefix:
    """Gathers the fields that begin with a prefix, under the rest of their names.

    A field keeps its whole name if only that is among `classes`. Where any is among those, the others are
    left out. So is one that holds the name of another, as the predicted class does beside the probabilities.
    """

    def __init__(self, config: Config, classes: Collection[str]) -> None:
        self._path = path = str(config.events.prediction)
        whole = {name for name in classes if name[len(path) - 1 :] not in classes}
        self._gather, self._has_warned = finder(path, _other_paths(config), whole), False
        self._classes, self._of_classes = (
            {*map(as_class, config.events.classes)},
            KINDS[config.task].predicts_classes,
        )

    def __call__(self, fields: dict[str, Any], message: Message) -> Any:
        gathered = self._gather(fields, message) or {}
        if others := self._others(gathered):
            gathered = {name: value for name, value in gathered.items() if name not in others}
            if not self._has_warned:
                self._has_warned = True
                warn(
                    left_out(
                        self._path,
                        [self._path[:-1] + name for name in others],
                        is_unlisted=bool(self._classes),
                    )
                )
        return _whole(gathered) if self._of_classes else unless_all_null(gathered)

    def _others(self, gathered: dict[str, Any]) -> list[str]:
        if self._classes:
            others = [
                name for name in gathered if name not in self._classes and spelt(name) not in self._classes
            ]
            if len(others) < len(gathered):
                return others
        named = [
            name
            for name, value in gathered.items()
            if isinstance(value, str) and value in gathered and not is_number(value)
        ]
        if named or not ("0" in gathered or "1" in gathered):
            return named
        words = [name for name in gathered if not is_number(name)]
        names_a_class = words and all(spelt(gathered[name]) in gathered for name in words)
        return (
            words
            if names_a_class and sum_to_one(gathered[name] for name in gathered if name not in words)
            else []
        )


def spelt(value: Any) -> str | None:
    """The class that a value would be, if any."""
    try:
        return as_class(value)
    except ValueError:
        return None


def sum_to_one(values: Iterable[Any]) -> bool:
    """Whether they are numbers that do, as probabilities rounded to two places may."""
    try:
        numbers = [*map(from_text, values)]
        return bool(len(numbers) > 1 and abs(sum(numbers) - 1) <= min(0.005 * len(numbers), 0.05) + 1e-9)
    except (TypeError, ValueError, OverflowError):
        return False


def left_out(path: str, names: Collection[str], *, is_unlisted: bool = False) -> str:
    """The notice for fields that a prefix matches, though they are no part of the prediction."""
    why = "which events.classes does not list" if is_unlisted else "where it finds no probabilities"
    return f"{path!r} leaves out {', '.join(map(repr, names))}, {why}"


def features_finder(config: Config, features: str | tuple[str, ...]) -> Finder:
    """Finds the features: at one path or several, or with "*" in every field that has no other use."""
    if features != ALL_FIELDS:
        return finder(features if isinstance(features, str) else {path: path for path in features})
    events, labels = config.events, config.labels
    # A label and its time are not known when their event is predicted.
    later = events.label, labels.time, labels.label if labels.label != Labels().label else None
    used = _first_steps(*events.ids, events.time, events.prediction, *later)
    of_a_label = used | _first_steps(*labels.ids, labels.label)
    prefixes = (*(path[:-1].casefold() for path in (events.label, labels.label) if path.endswith("*")),)

    def find(fields: dict[str, Any], _: Message) -> Any:
        if prefixes:
            fields = {
                name: value for name, value in fields.items() if not name.casefold().startswith(prefixes)
            }
        if all(name in of_a_label for name, value in fields.items() if value is not None):
            return None
        # Names that begin with "__" are Debezium's metadata, not columns.
        return {name: value for name, value in fields.items() if name not in used and name[:2] != "__"}

    return find


def _first_steps(*paths: object) -> set[str]:
    return {name for path in paths if isinstance(path, str) for name in (path, path.partition(".")[0])}
