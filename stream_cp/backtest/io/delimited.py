"""Reads CSV a block at a time. Arrow splits the cells, once each row is known to be sound.

Arrow tells no line numbers, and reads on past a stray quote. So the rows are checked first, and a bad one
costs only itself.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_cp.backtest.io import header, lines
from stream_cp.backtest.io.cells import NOT_TEXT, Cells, TextPiece
from stream_cp.backtest.io.sources import Batches, Reading
from stream_cp.errors import UsageError
from stream_cp.formats.parsing import check_size
from stream_cp.formats.records import MAX_RECORD_BYTES, BadRecord
from stream_cp.plurals import counted

MAX_LINES_PER_ROW = 200
# The first block has so many rows, even from a pipe, for the decimal marks to be told from.
_FIRST_ROWS = 200
_QUOTED = '"(?:[^"]|"")*"'


class Rows(NamedTuple):
    """Each row's first line and its text, and by line what is wrong with some."""

    numbers: list[int]
    texts: list[bytes]
    faults: dict[int, str]


def batches(blocks: Iterator[lines.Block], name: str, reading: Reading) -> Batches:
    first, top = lines.at_least(header.TITLE_LINES + _FIRST_ROWS, blocks)
    if not top:
        return
    start, delimiter = header.locate(top[: header.TITLE_LINES + 1], reading)
    dialect, cells = _Dialect(delimiter), None
    describe = partial("{}, line {}".format, name)
    for numbers, rows, faults in dialect.rows(chain([lines.Block(first + start, top[start:])], blocks)):
        if not cells and rows:
            names, place = reading.columns, f"{name}, by --columns"
            if not names:
                names, place = header.split_line(rows.pop(0), delimiter), describe(numbers[0])
                if fault := faults.get(numbers.pop(0), not any(names) and "blank"):
                    raise UsageError(f"{place}: the header is {fault}")
            # Locales that delimit with semicolons often group thousands with a point, so no mark is assumed.
            cells = Cells(header.columns(names, place, reading), reading, None if delimiter == ";" else ".")
        if cells and rows:
            columns, errors = dialect.split(numbers, rows, faults, len(cells.columns))
            yield TextPiece(cells, columns, numbers, describe, errors).messages(rows)


class _Dialect:
    """The patterns for one delimiter. Spaces may stand around a quoted cell."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter, self._mark = delimiter, re.escape(delimiter).replace("\\\t", "\t")
        cell = f' *{_QUOTED} *| *[^ "{self._mark}\n][^{self._mark}\n]*| *'
        self._whole_line = f"^(?:{cell})(?:{self._mark}(?:{cell}))*$"
        self._row = re.compile(f"(?>{cell})(?:{self._mark}(?>{cell}))*+(?=\n|\\Z)".encode())
        self._quoted_cell = f"(^|{self._mark}) *({_QUOTED})"
        self._total = re.compile(f'[ "]*(?:{header.TOTAL})[ "]*(?:{self._mark}|\\Z)'.encode(), re.IGNORECASE)

    def rows(self, blocks: Iterator[lines.Block]) -> Iterator[Rows]:
        """The rows that are not empty. What may depend on the next block waits for it."""
        first, waiting, total = 0, list[bytes](), Rows([], [], {})
        for block in chain(blocks, [None]):
            if block:
                first, waiting = block.first - len(waiting), waiting + block.lines
            used, own = self._framed(first, waiting, is_last=not block)
            first, waiting = first + used, waiting[used:]
            found = Rows(total.numbers + own.numbers, total.texts + own.texts, total.faults | own.faults)
            total = Rows([], [], {})
            if found.texts and self._total.match(found.texts[-1]):
                if block:
                    number = found.numbers.pop()
                    faults = {number: found.faults[number]} if number in found.faults else {}
                    total = Rows([number], [found.texts.pop()], faults)
                else:
                    found.faults[found.numbers[-1]] = header.A_TOTAL
            yield found

    def split(
        self, numbers: list[int], rows: list[bytes], faults: dict[int, str], width: int
    ) -> tuple[list[pa.Array], dict[int, BadRecord]]:
        """Each column's cells, and each bad row's error. A short row is bad: any cell may be the lost one."""
        mark, text = self._delimiter.encode(), pa.array(rows, pa.binary())
        bare, sound = text, [*rows]
        if pc.any(pc.match_substring(text, '"')).as_py():
            bare = pc.replace_substring_regex(text, self._quoted_cell, r"\1_")
            sound = pc.replace_substring_regex(text, self._quoted_cell, r"\1\2").to_pylist()
        errors, counts = {}, np.asarray(pc.count_substring(bare, self._delimiter)) + 1
        is_odd = (counts != width) | np.isin(numbers, [*faults]) | np.asarray(pc.match_substring(text, "\n"))
        for at in np.flatnonzero(is_odd | (np.asarray(pc.binary_length(text)) > MAX_RECORD_BYTES)).tolist():
            try:
                check_size(rows[at])
                if fault := faults.get(numbers[at]) or self._fault(rows[at], counts.item(at), width):
                    raise BadRecord("bad_row", fault)
                sound[at] = sound[at].rsplit(mark, counts[at] - width)[0]
            except BadRecord as error:
                errors[numbers[at]], sound[at] = error.copy(), mark * (width - 1)
        # One more column, so that no row is an empty line.
        data, names = (mark + b"\n").join([*sound, b""]), [*map(str, range(width + 1))]
        if not data.isascii():
            data = re.sub("[\udc80-\udcff]", NOT_TEXT, data.decode(errors="surrogateescape")).encode()
        table = pyarrow.csv.read_csv(
            pa.py_buffer(b"\n" + data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 2),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        return [column.chunk(0) for column in table.columns[:width]], errors

    def _framed(self, first: int, given: list[bytes], *, is_last: bool) -> tuple[int, Rows]:
        """How many of the lines are used, and their rows. A quoted cell can span lines."""
        text, rows, faults, end = pa.array(given, pa.binary()), [*given], {}, 0
        is_row = np.array(pc.match_substring_regex(text, f'[^\\s{self._mark}"]'))
        is_open = np.array(pc.match_substring(text, '"'))
        is_open[is_open] = ~np.asarray(pc.match_substring_regex(text.filter(is_open), self._whole_line))
        used = len(given)
        for at in np.flatnonzero(is_open).tolist():
            if at < end:
                continue
            ahead = given[at : at + MAX_LINES_PER_ROW]
            if row := self._row.match(b"\n".join(ahead[:8])) or self._row.match(b"\n".join(ahead)):
                rows[at], end = row[0], at + 1 + row[0].count(b"\n")
                is_row[at:end] = False
            elif len(ahead) < MAX_LINES_PER_ROW and not is_last:
                used, is_row[at:] = at, False
                break
            else:
                faults[first + at] = "not valid CSV: a quote is not closed, or text follows it"
            is_row[at] = True
        kept = np.flatnonzero(is_row)
        return used, Rows((kept + first).tolist(), [*map(rows.__getitem__, kept.tolist())], faults)

    def _fault(self, row: bytes, cells: int, width: int) -> str | None:
        """What is wrong with a row of so many cells, if anything. Blank ones may follow the header's."""
        mark = self._delimiter.encode()

        def has_the_width(line: bytes) -> bool:
            own = line.split(mark)
            return len(own) >= width and not b"".join(own[width:]).strip()

        quoted = re.compile(f'"[^"]*"(?={self._mark}|$)'.encode())
        parts = [quoted.sub(b"", line) for line in row.split(b"\n") if line.strip(mark + b" ")]
        if len(parts) > 1 and all(map(has_the_width, parts)):
            return (
                f"quotes join {len(parts)} lines that each look like a whole row:"
                " remove the stray quotes, or the line breaks in the cell"
            )
        if cells >= width and all(
            each.strip() in (b"", b'""') for each in row.rsplit(mark, cells - width)[1:]
        ):
            return None
        return f"the row has {counted(cells, 'cell')}, but the header names {width}"
