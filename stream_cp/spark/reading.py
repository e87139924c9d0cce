"""Decodes a frame's rows as a backtest does, and gives each the keys that Spark distributes it by."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

import narwhals as nw
import pyarrow as pa
from msgspec.structs import replace
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import StructField

from stream_cp.backtest.io.frames import TypedRows
from stream_cp.backtest.io.sources import Reading
from stream_cp.backtest.replay import operator_for_a_file
from stream_cp.config.schema import Config
from stream_cp.errors import RunError
from stream_cp.formats.decoding import Decoder
from stream_cp.formats.outputs import DeadLetter
from stream_cp.formats.records import BadRecord, Message, Record
from stream_cp.spark import columns, rows
from stream_cp.spark.rows import Row

# An error quotes so many characters of its row.
_QUOTED = 1_000


class Shares(NamedTuple):
    """Among how many routers the ids are shared, and among how many tasks if there are no groups."""

    routers: int
    tasks: int


def decoded(frame: DataFrame, config: Config, shares: Shares) -> DataFrame:
    """A `Row` for each of the frame's rows."""

    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        reader = _Reader(config, wanted, shares)
        for batch in batches:
            yield from rows.as_table(reader.read(batch)).to_batches()

    wanted = _typed_rows(config, frame.columns).wanted
    row = functions.struct(*(_readable(frame.schema[name]) for name in wanted))
    digest = functions.xxhash64(functions.to_json(row))
    return frame.select(row.alias("row"), digest.alias("digest")).mapInArrow(
        read, columns.spark_schema(rows.SCHEMA)
    )


def _typed_rows(config: Config, names: list[str]) -> TypedRows:
    return TypedRows(names, "the frame", Reading([config]), first_row=0)


def _readable(field: StructField) -> Column:
    """The column, with MLlib's vectors as lists."""
    column = columns.named(field.name)
    if isinstance(field.dataType, VectorUDT):
        column = functions.when(column.isNotNull(), vector_to_array(column))
    return column.alias(field.name)


class _Reader:
    """Reads the pieces of one partition. A row's result does not depend on the rows around it."""

    def __init__(self, config: Config, names: list[str], shares: Shares) -> None:
        self._config, self._shares = config, shares
        self._typed, self._operator = _typed_rows(config, names), operator_for_a_file(config)
        self._decoder = Decoder(config, self._operator.kind, from_file=True)

    def read(self, batch: pa.RecordBatch) -> list[Row]:
        try:
            return [*self._rows(batch)] if len(batch) else []
        except RunError as error:  # a value that Python cannot hold fails its whole column
            if half := len(batch) // 2:
                return self.read(batch[:half]) + self.read(batch[half:])
            return [Row(error=f"bad_row: {error}")]

    def _rows(self, batch: pa.RecordBatch) -> Iterator[Row]:
        messages = self._typed.messages(nw.from_native(pa.Table.from_struct_array(batch["row"])))
        records, (routers, tasks) = self._operator.decode(messages), self._shares
        for message, record, digest in zip(messages, records, batch["digest"].to_pylist(), strict=True):
            if isinstance(record, DeadLetter):
                yield self._rejected(message, record)
            elif record and (lack := self._lack(record)):
                yield self._rejected(message, DeadLetter("missing_field", lack, message.source))
            elif record:
                number = crc32(record.id.encode())
                task = (record.group or str(number % tasks)) if record.is_event else ""
                yield Row.of(record, digest, number % routers, task)

    def _lack(self, record: Record) -> str | None:
        """What a backtest would make up from the order of the rows."""
        if not record.id:
            return f"{self._config.events.id!r} is missing or empty"
        if record.time is None:
            return f"a label needs its time, in {self._config.labels.time or self._config.events.time!r}"
        return None

    def _rejected(self, message: Message, letter: DeadLetter) -> Row:
        """A row has no place to name it by, so it is quoted."""
        source = replace(letter.source, place=(letter.source.value or b"").decode()[:_QUOTED])
        row = Row(error=rows.error_of(replace(letter, source=source)))
        with suppress(BadRecord):
            row = row._replace(id=self._decoder.read_id(message))
        return row
