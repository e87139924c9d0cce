"""Runs a step over a stream. Spark stores each key's state with the micro-batch that made it."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.streaming.stateful_processor import StatefulProcessor, StatefulProcessorHandle

from stream_cp.errors import RunError
from stream_cp.spark.columns import spark_schema
from stream_cp.spark.rows import PIECE, Step, from_table
from stream_cp.state.frames import StateError

_PROVIDER = "spark.sql.streaming.stateStore.providerClass"
_ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"


def run(frame: DataFrame, key: str, new_step: Callable[[], Step], schema: pa.Schema) -> DataFrame:
    """The output, in that schema, of a step for each value of the column `key`."""
    settings = frame.sparkSession.conf
    if str(settings.get(_PROVIDER)).endswith(".HDFSBackedStateStoreProvider"):  # Spark's default
        settings.set(_PROVIDER, _ROCKSDB)  # the only one that `transformWithState` takes
    return frame.groupBy(key).transformWithStateInPandas(
        _Processor(new_step), spark_schema(schema), outputMode="Append", timeMode="None"
    )


class _Processor(StatefulProcessor):  # type: ignore[misc, unused-ignore]
    """Sorts a key's rows of a micro-batch, so that it gives the same output when it is run again."""

    def __init__(self, new_step: Callable[[], Step]) -> None:
        self._new_step = new_step

    def init(self, handle: StatefulProcessorHandle) -> None:
        self._state = handle.getValueState("stream_cp", "saved binary")

    def handleInputRows(self, key: Any, rows: Iterator[Any], timerValues: Any) -> Iterator[pd.DataFrame]:
        step, stored = self._new_step(), self._state.get()
        try:
            step.load(bytes(stored[0]) if stored else None)
        except StateError as error:
            raise RunError(f"the state in the query's checkpoint {error}") from None
        in_order = sorted(row for piece in rows for row in from_table(pa.Table.from_pandas(piece)))
        output = pa.concat_tables([step.take(in_order), step.end(final=False)])
        self._state.update((step.save(),))
        # Spark fails on a pandas column that is in several chunks.
        yield from (each.to_pandas(maps_as_pydicts="strict") for each in output.to_batches(PIECE) if each)
