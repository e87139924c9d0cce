"""Regions for a Spark DataFrame, batch or streaming. It needs the extra `spark`.

    reading   decodes each row, wherever it is
    routing   by share of the ids: gives each label the task of its event
    task      by group, or by share of the ids: an operator
    regions   the result's columns

Routing and the task are each a `rows.Step`. `batch` and `streaming` run a step, by key and in order of time.
"""

from importlib.util import find_spec

if not find_spec("pyspark"):
    raise ImportError("stream_cp.spark needs the extra `spark`: run `pip install '.[spark]'` in its folder")

from stream_cp.spark.api import calibrate

__all__ = ["calibrate"]
