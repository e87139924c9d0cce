"""Types the text of a table's cells, a column at a time: which are missing, and how numbers are written.

"1,5" can be only one number, but "1,500" and "1.500" depend on the decimal mark of the rest of the file.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.backtest.io import header
from stream_cp.backtest.io.sources import Reading, stretch_of
from stream_cp.conformal.mistakes import warn
from stream_cp.formats.records import BadRecord, Message, TableRow, Use
from stream_cp.kinds import KINDS
from stream_cp.kinds.values import DECIMAL, AmbiguousCell, Cell, from_column

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "?", "null", "NULL"})
# How Python, NumPy and pandas print a missing value. Only a label is missing when it is spelt so.
_NO_LABEL = MISSING | {"None", "nan", "NaN", "NaT", "<NA>"}
# Stands for a byte that is not text, which Arrow cannot hold. Unicode reserves it for such uses.
NOT_TEXT = "\uffff"

_FRACTION = r"^[+-]?\d*[.,]\d+([eE][+-]?\d+)?$"
# Its mark could be a decimal mark or a thousands separator.
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# Thousands that leave no doubt, by their mark: the fraction has another, or this one never marks a fraction.
_GROUPED = {
    mark: rf"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+{fraction}$"
    for mark, fraction in {",": r"\.\d+", r"\.": r",\d+", "[ \xa0\u202f'\u2019]": r"([.,]\d+)?"}.items()
}


def _matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


class Cells:
    """How a table spells its cells. `usual_mark` is the decimal mark to assume while no column shows one."""

    def __init__(self, columns: Sequence[str], reading: Reading, usual_mark: str | None) -> None:
        config, self.columns, self.of_labels = reading.config, columns, reading.of_labels
        self.places = {name: place for place, name in enumerate(columns) if name}
        kind, self.ids = KINDS[config.task], config.id_paths
        self._labels, self._label_time = {config.events.label, config.labels.label}, config.labels.time
        self._names = {*chain(*(each.naming_paths for each in reading.configs))}
        self._classes, self._label_is_a_class = header.classes(columns, config), kind.label_is_a_class
        self._prediction = str(config.events.prediction) if kind.predicts_classes else None
        self._marks, self._usual = defaultdict[str, set[str]](set), {usual_mark}
        self._is_first, self._has_warned = True, False

    def learn(self, piece: "TextPiece") -> None:
        """Takes from the first rows the classes that predictions name, and every column's decimal mark."""
        if self._is_first:
            self._is_first = False
            for text in (
                piece.raw(self._prediction)[:200].to_pylist() if self._prediction in self.places else ()
            ):
                self._classes |= {*found} if isinstance(found := from_column(text), dict) else set()
            for name in self.places.keys() - self.ids:
                self._note_marks(name, self._without_thousands(name, piece.raw(name)[:200]))

    def typed(
        self, name: str, text: pa.Array, place: Callable[[int], str]
    ) -> tuple[pa.Array, NDArray[np.bool_]]:
        """The column with null for missing and a point in its numbers, and which of those are in doubt."""
        in_doubt = np.zeros(len(text), bool)
        if name in self.ids:
            return text, in_doubt
        # "NA" is also North America. No record may lack its group, so there it can only be a name.
        is_label = name in self._labels or name == self._label_time
        words = {""} if name in self._names else _NO_LABEL - self._classes if is_label else MISSING
        is_missing = pc.is_in(text, pa.array([*words]))
        if name in self._labels and self._label_is_a_class and not (self._classes or self._has_warned):
            for at in np.flatnonzero(pc.and_(is_missing, pc.not_equal(text, "")).fill_null(False))[
                :1
            ].tolist():
                self._has_warned = True
                warn(
                    f"{place(at)}: {text[at].as_py()!r} is read as no label; if it is a class, list the"
                    " classes in events.classes"
                )
        text = pc.if_else(is_missing, None, text)
        with suppress(pa.ArrowInvalid):
            if self._marks[name] == {"."}:  # and if all are such numbers, there is no more to do
                pc.cast(text, pa.float64())
                return text, in_doubt
        text = self._without_thousands(name, text)
        is_fraction, is_ambiguous = self._note_marks(name, text)
        marks = self._marks[name] or {*chain(*self._marks.values())} or self._usual
        in_doubt = is_ambiguous & np.where(_matches(text, ","), marks != {","}, marks != {"."})
        return pc.if_else(is_fraction & ~in_doubt, pc.replace_substring(text, ",", "."), text), in_doubt

    def _without_thousands(self, name: str, text: pa.Array) -> pa.Array:
        is_a_name = name in self._names or (name in self._labels and self._label_is_a_class)
        if not is_a_name and _matches(text, "|".join(_GROUPED.values())).any():
            for mark, pattern in _GROUPED.items():
                text = pc.if_else(_matches(text, pattern), pc.replace_substring_regex(text, mark, ""), text)
        return text

    def _note_marks(self, name: str, text: pa.Array) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        is_fraction = _matches(text, _FRACTION)
        is_ambiguous = _matches(text, _AMBIGUOUS) if is_fraction.any() else is_fraction
        clues = _matches(text.filter(is_fraction & ~is_ambiguous), ",")
        self._marks[name] |= {"," if has_comma else "." for has_comma in np.unique(clues)}
        return is_fraction, is_ambiguous


class TextPiece:
    """A `formats.records.Piece` of text, whose rows have these `numbers`. Those in `errors` have no cells.

    `given` has the values of a sheet's cells that are not text, by column.
    """

    def __init__(
        self,
        cells: Cells,
        columns: Sequence[pa.Array],
        numbers: Sequence[int],
        describe: Callable[[Any], str],
        errors: Mapping[int, BadRecord],
        given: Mapping[str, Sequence[Any]] = {},
    ) -> None:
        self._cells, self._columns, self._numbers = cells, columns, np.array(numbers)
        self._describe, self._errors, self._given, self.names = describe, errors, given, cells.places.keys()
        self._typed: dict[str, tuple[pa.Array, NDArray[np.bool_]]] = {}
        self._stretches: dict[int, list[list[Any]]] = {}
        cells.learn(self)

    def messages(self, originals: Sequence[bytes]) -> list[Message]:
        fixed = map(repeat, (None, None, self._cells.of_labels))
        numbers = self._numbers.tolist()
        return [*map(TableRow, originals, *fixed, numbers, repeat(self._describe), repeat(()), repeat(self))]

    def raw(self, name: str | None) -> pa.Array:
        return pc.utf8_trim_whitespace(self._columns[self._cells.places[str(name)]])

    def row(self, number: int) -> dict[str, Any]:
        length = stretch_of(len(self.names))
        if number in self._errors:
            raise self._errors[number].copy()
        stretch, at = divmod(int(self._numbers.searchsorted(number)), length)
        if stretch not in self._stretches:
            rows = np.arange(stretch * length, min((stretch + 1) * length, len(self._numbers)))
            self._stretches[stretch] = [self._values(name, rows) for name in self.names]
        return {name: all[at] for name, all in zip(self.names, self._stretches[stretch], strict=True)}

    def column(self, name: str, numbers: Sequence[int], use: Use) -> list[Any]:
        if name not in self.names:
            return [None] * len(numbers)
        rows = self._numbers.searchsorted(numbers)
        text, in_doubt = self._of(name)
        if (
            name in self._given
            or use == "any"
            or in_doubt.any()
            or pc.any(pc.match_substring(text, NOT_TEXT)).as_py()
        ):
            return self._values(name, rows)
        if use != "number":
            return list(text.take(rows).to_pylist())
        found = self._floats(name)[rows]
        values, odd = found.tolist(), np.flatnonzero(~np.isfinite(found))
        for at, value in zip(odd.tolist(), self._values(name, rows[odd]), strict=True):
            values[at] = value
        return list(values)

    def matrix(self, names: Sequence[str], numbers: Sequence[int]) -> NDArray[np.float64]:
        return np.array([*map(self._floats, names)]).T[self._numbers.searchsorted(numbers)]

    def _of(self, name: str) -> tuple[pa.Array, NDArray[np.bool_]]:
        if name not in self._typed:
            self._typed[name] = self._cells.typed(
                name, self.raw(name), lambda at: self._describe(self._numbers[at])
            )
        return self._typed[name]

    def _floats(self, name: str) -> NDArray[np.float64]:
        """With NaN for all that is no number."""
        text, in_doubt = self._of(name)
        try:
            numbers = pc.cast(text, pa.float64())
        except pa.ArrowInvalid:
            numbers = pc.cast(pc.if_else(_matches(text, f"^{DECIMAL}$"), text, None), pa.float64())
        found = np.where(in_doubt, np.nan, numbers.to_numpy(zero_copy_only=False))
        for at, value in enumerate(self._given.get(name, ())):
            found[at] = value if type(value) in (int, float) and abs(value) < 1e308 else found[at]
        return found

    def _values(self, name: str, rows: NDArray[np.intp]) -> list[Any]:
        text, in_doubt = self._of(name)
        coded = text.take(rows).dictionary_encode()
        distinct = [*(Cell(each.replace(NOT_TEXT, "\udcff")) for each in coded.dictionary.to_pylist()), None]
        values: list[Any] = [*map(distinct.__getitem__, coded.indices.fill_null(-1).to_numpy().tolist())]
        for at in np.flatnonzero(in_doubt[rows]).tolist():
            values[at] = AmbiguousCell(values[at])
        if given := self._given.get(name):
            values = [
                value if given[row] is None else given[row] for row, value in zip(rows, values, strict=True)
            ]
        return values
