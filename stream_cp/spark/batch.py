"""Runs a step over a batch. Spark sorts the rows, so a key's rows pass through memory in pieces."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from operator import attrgetter

import pyarrow as pa
from pyspark.sql import DataFrame

from stream_cp.spark.columns import spark_schema
from stream_cp.spark.rows import ORDER, PIECE, Step, from_table


def run(frame: DataFrame, key: str, new_step: Callable[[], Step], schema: pa.Schema) -> DataFrame:
    """The output, in that schema, of a new step for each value of the column `key`."""

    def tables(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        for _, rows in groupby(chain.from_iterable(map(from_table, batches)), attrgetter(key)):
            step = new_step()
            while piece := [*islice(rows, PIECE)]:
                yield step.take(piece)
            yield step.end(final=True)

    in_order = frame.repartition(key).sortWithinPartitions(key, *ORDER)
    return in_order.mapInArrow(
        lambda batches: (batch for table in tables(batches) if table for batch in table.to_batches()),
        spark_schema(schema),
    )
