"""Finds the header of a table, and matches its column names to the config's paths."""

import csv
import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, product
from typing import Any

from stream_cp.backtest.io.sources import Reading
from stream_cp.config.schema import Config, Events
from stream_cp.errors import UsageError
from stream_cp.kinds.values import is_number

TITLE_LINES = 10
# How the last row begins if it is a total, and its error.
TOTAL, A_TOTAL = "(?:grand total|totals?|sum):?", "the last row is a total, not a record"
_DELIMITERS = ",;\t|"


def locate(top: Sequence[bytes], reading: Reading) -> tuple[int, str]:
    """The index of the header among a CSV file's first lines, and its delimiter.

    A title may stand above it, so the header is the line that has the most of the config's names.
    """

    def fit(candidate: tuple[int, str]) -> tuple[int, int, int]:
        at, delimiter = candidate
        cells = split_line(top[at], delimiter)
        if reading.columns:
            return -at, len(cells) == len(reading.columns), len(cells)
        return count_known(cells, reading), -at, len(cells)

    return max(product(range(len(top)), _DELIMITERS), key=fit)


def split_line(line: bytes, delimiter: str) -> list[str]:
    try:
        text = line.decode(errors="surrogateescape")
        (cells,) = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
    except (csv.Error, ValueError):
        return []
    return [cell.strip() for cell in cells]


def count_known(cells: Iterable[Any], reading: Reading) -> int:
    """How many of these cells name the prediction or the label, of those that the input is read for."""
    events = reading.config.events
    wanted = (
        [reading.config.labels.label]
        if reading.of_labels
        else [*_paths(events.prediction), *map(str, events.classes)]
    )
    wanted += [] if reading.labels_apart else [events.label]
    return sum(is_among(str(cell).strip(), wanted) for cell in cells)


def columns(header: Sequence[str], place: str, reading: Reading) -> list[str]:
    """The header, with the config's spelling for names that differ from it only in case.

    A blank name stays blank, and its column unread, unless the config names it as pandas would.
    """
    paths = [*chain(*map(paths_of, reading.configs))]
    spelling = {path.casefold(): path for path in paths if path not in header}
    names = [spelling.get(name.casefold() or f"unnamed: {at}", name) for at, name in enumerate(header)]
    while names and not names[-1] and not reading.columns:
        names.pop()
    for name, count in Counter(names).items():
        if count > 1 and name and (is_among(name, paths) or reading.config.model.factory):
            raise UsageError(f"{place}: two columns are named {name!r}")
    if not reading.of_labels:  # fitting.py sees to those of a labels file
        for config in reading.configs:
            _check_present(names, place, config, with_labels=not reading.labels_apart)
    return names


def paths_of(config: Config) -> list[str]:
    """Whatever in the config can name a column."""
    return [*_paths(tuple(config.paths)), *map(str, config.events.classes)]


def _check_present(names: Sequence[str], place: str, config: Config, *, with_labels: bool) -> None:
    """Refuses a table that lacks a column which the config names.

    Only paths that are set must be there: by default a file may lack ids or labels, or hold features.
    """
    keys = ("prediction", "features", *["label"] * with_labels, "id", "time", "group", "variant")
    given = {f"events.{key}": getattr(config.events, key) for key in keys}
    defaults = {f"events.{key}": getattr(Events(), key) for key in keys}
    given |= {"monitor.slices": config.monitor.slice_paths, "output.keep": config.output.kept_paths}
    for key, setting in given.items():
        for path in _paths(setting) if setting != defaults.get(key) else ():
            if not any(is_among(name, [path]) for name in names):
                raise UsageError(f"{place}: no column {path!r} ({key}) among {listed(names)}")


def listed(names: Sequence[str]) -> str:
    """The columns, for the message that one is missing. If they look like values, it says what to do."""
    shown = reprlib.Repr()
    shown.maxlist = 20
    remedy = "; if the file has no header, name its columns with --columns"
    blank = f"; to use the blank one, call it 'Unnamed: {names.index('')}'" if "" in names else ""
    return shown.repr([*names]) + blank + remedy * any(is_number(name.replace(",", ".")) for name in names)


def classes(columns: Sequence[str], config: Config) -> set[str]:
    """The classes that the config lists, or that have a column of probabilities."""
    prediction, named = config.events.prediction, set(map(str, config.events.classes))
    if isinstance(prediction, dict):
        return named | set(prediction)
    if prediction.endswith("*"):
        return named | {name[len(prediction) - 1 :] for name in columns if is_among(name, [prediction])}
    return named


def is_among(name: str, paths: Iterable[str]) -> bool:
    """Whether a path names that column, matches it as a prefix, or reaches into it."""
    folded = name.casefold()
    return any(
        folded.startswith(path[:-1]) if path.endswith("*") else f"{path}.".startswith(f"{folded}.")
        for path in map(str.casefold, paths)
    )


def _paths(setting: Any) -> list[str]:
    """The columns that a setting names: it is one path, a list or a map of them, or None."""
    if isinstance(setting, dict):
        setting = tuple(setting.values())
    paths = setting if isinstance(setting, tuple) else [setting]
    return [path for path in paths if path and path[0] != "@" and path != "*"]


def has_all(names: Sequence[str], *paths: object) -> bool:
    """Whether each of the paths reads one of these columns."""
    return all(any(is_among(name, [str(path)]) for name in names) for path in paths)
