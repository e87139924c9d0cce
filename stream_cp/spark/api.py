"""`stream_cp.spark.calibrate`: puts the stages together."""

from math import ceil

from pyspark.sql import DataFrame

from stream_cp.backtest.api import ConfigSource
from stream_cp.errors import as_value_errors
from stream_cp.spark import batch, reading, regions, rows, settings, streaming
from stream_cp.spark.routing import Router
from stream_cp.spark.task import Task

# With no groups, a batch has a task for each so many rows. One that is smaller has a single pool.
ROWS_PER_TASK = 1_000_000
# A checkpoint's state is found by these, so they can never change. Few tasks warm up soon.
STREAM_SHARES = reading.Shares(routers=16, tasks=4)
# A router holds all ids of its share in memory.
_BATCH_ROUTERS = 1_024


def calibrate(frame: DataFrame, config: ConfigSource) -> DataFrame:
    """Gives a row with the region of each event, and one with an `error` for each row that was of no use.

    Each group gets the regions of its own `replay`, in the order of `events.time`. In a batch they come with
    `label` and `covered`. A config that cannot be used on this frame raises ValueError.

    Parameters
    ----------
    frame
        A batch or streaming DataFrame, whose rows are events, labels or both.
    config
        A TOML file's path, or a dict that is nested or has dotted keys.
    """
    if not hasattr(frame, "isStreaming"):
        raise TypeError(f"expected a Spark DataFrame, not {type(frame)}: stream_cp.replay takes other frames")
    with as_value_errors():
        checked = settings.for_frame(config, frame.columns, is_stored=frame.isStreaming)
    if frame.isStreaming:
        run, shares = streaming.run, STREAM_SHARES
    else:
        tasks = 1 if checked.events.groups else ceil(frame.count() / ROWS_PER_TASK)
        run, shares = batch.run, reading.Shares(_BATCH_ROUTERS, max(tasks, 1))
    schema = regions.schema(checked, with_outcomes=not frame.isStreaming)
    decoded = reading.decoded(frame, checked, shares)
    routed = run(decoded, "share", lambda: Router(checked), rows.SCHEMA)
    emitted = run(routed, "task", lambda: Task(checked, schema), schema)
    return regions.finished(emitted, checked, frame.schema)
