"""Reads one sheet of an Excel workbook, a piece at a time."""

import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import openpyxl
import pyarrow as pa

from stream_cp.backtest.io import header
from stream_cp.backtest.io.cells import Cells, TextPiece
from stream_cp.backtest.io.sources import VALUES_AT_A_TIME, Batches, Reading
from stream_cp.backtest.io.typed_cells import plain_value, whole_id
from stream_cp.conformal.mistakes import warn
from stream_cp.errors import RunError, UsageError
from stream_cp.formats.records import BadRecord, Message

# Excel's own limits.
MAX_ROWS, MAX_COLUMNS = 2**20, 2**14


def batches(stream: IO[bytes], name: str, reading: Reading, on_progress: Callable[[float], None]) -> Batches:
    """A message for each row of the sheet that fits the config best.

    A formula gives the value that was saved with it. `on_progress` is told the share of rows read.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and charts that it leaves out
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            sheets = [
                _Sheet(each, name, reading) for each in book.worksheets if each.sheet_state == "visible"
            ]
            fitting = [each for each in sheets if each.top and each.fit == max(each.fit for each in sheets)]
            if len(fitting) > 1:
                warn(f"{name} has several sheets that fit, and only {fitting[0].title!r} is read")
            for sheet in fitting[:1]:
                yield from sheet.batches(on_progress)
    except (RunError, UsageError, Warning):
        raise
    except Exception as error:  # the library raises many types for a damaged workbook
        raise RunError(f"cannot read {name} as a workbook: {type(error).__name__}: {error}") from None


class _Sheet:
    """A sheet, whose header is the row among the first that has the most of the config's names."""

    def __init__(self, sheet: Any, file_name: str, reading: Reading) -> None:
        self._sheet, self._reading, self.title = sheet, reading, sheet.title
        self._name, self._stated_rows = f"{file_name}, sheet {sheet.title!r}", sheet.max_row
        sheet.reset_dimensions()  # many programs state the wrong size
        first = sheet.iter_rows(max_row=header.TITLE_LINES + 1, values_only=True)
        self.top = [(number, cells) for number, cells in enumerate(first, 1) if _is_filled(cells)]
        self.fit = max((header.count_known(cells, reading) for _, cells in self.top), default=0)

    def batches(self, on_progress: Callable[[float], None]) -> Batches:
        start, columns = self._header()
        cells, rows = Cells(columns, self._reading, "."), self._rows(start, len(columns), on_progress)
        ahead = [*islice(rows, 1)]
        while ahead:
            some = [*ahead, *islice(rows, VALUES_AT_A_TIME // len(columns))]
            ahead, (last, (first, *_)) = [*islice(rows, 1)], some[-1]
            is_total = not ahead and re.fullmatch(header.TOTAL, str(first), re.IGNORECASE)
            yield self._messages(
                cells, some, {last: BadRecord("bad_row", header.A_TOTAL)} if is_total else {}
            )

    def _messages(
        self, cells: Cells, rows: list[tuple[int, list[Any]]], errors: dict[int, BadRecord]
    ) -> list[Message]:
        """Text is typed as in a CSV file. Any other cell has its type already."""
        columns = [
            *zip(*([None] * len(row) if number in errors else row for number, row in rows), strict=True)
        ]
        texts = [
            pa.array([each if type(each) is str else None for each in all], pa.string()) for all in columns
        ]
        given = {
            name: [
                None if type(each) is str else whole_id(each) if name in cells.ids else each for each in all
            ]
            for name, all in zip(cells.columns, columns, strict=True)
        }
        describe, numbers = partial("{}, row {}".format, self._name), [number for number, _ in rows]
        piece = TextPiece(cells, texts, numbers, describe, errors, given)
        return piece.messages([json.dumps(row).encode() for _, row in rows])

    def _header(self) -> tuple[int, list[str]]:
        """The number of the first row of records, and the columns' names."""
        if given := self._reading.columns:
            return 1, header.columns(given, f"{self._name}, by --columns", self._reading)
        number, cells = max(self.top, key=lambda row: header.count_known(row[1], self._reading))
        names = ["" if cell is None else str(cell).strip() for cell in islice(cells, MAX_COLUMNS)]
        return number + 1, header.columns(names, f"{self._name}, row {number}", self._reading)

    def _rows(
        self, start: int, width: int, on_progress: Callable[[float], None]
    ) -> Iterator[tuple[int, list[Any]]]:
        for number, found in enumerate(self._sheet.iter_rows(start, None, 1, width, values_only=True), start):
            if number > MAX_ROWS:
                raise RunError(f"{self._name} has rows past the limit of {MAX_ROWS:,}")
            if _is_filled(found):
                on_progress(number / max(self._stated_rows or MAX_ROWS, number))
                yield number, [*map(plain_value, islice(chain(found, [None] * width), width))]


def _is_filled(cells: Sequence[Any]) -> bool:
    return cells.count(None) + cells.count("") < len(cells)
