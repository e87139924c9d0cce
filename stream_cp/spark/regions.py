"""The result's columns: their types for a config, a task's rows of them, and Spark's last touches.

In a batch, a task gives each outcome a row of its own, and Spark puts it beside its region. So a task need
not hold a region until its label comes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import UNSET
from pyspark.sql import Column, DataFrame, Window, functions
from pyspark.sql.types import AtomicType, StructType

from stream_cp.config.schema import Config
from stream_cp.counting.tables import Judged, Served
from stream_cp.engine.results import Results
from stream_cp.formats.outputs import Outputs
from stream_cp.kinds import KINDS
from stream_cp.spark.rows import error_of

_TEXT, _NUMBER, _COUNT, _TRUTH = pa.string(), pa.float64(), pa.int64(), pa.bool_()
_CLASSES, _MAP = pa.list_(_TEXT), pa.map_(_TEXT, _NUMBER)
# An outcome's `turn` counts those of its task, so that the latest label of an event is known.
_OF_OUTCOMES = ("turn", "label", "covered", "default", "interval_score")


def schema(config: Config, *, with_outcomes: bool) -> pa.Schema:
    """That of a task's rows."""
    kind, output = KINDS[config.task], config.output
    intervals, sets, judges = (
        kind.has_intervals,
        kind.schema_name == "set",
        with_outcomes and kind.takes_labels,
    )
    columns = [
        ("id", _TEXT, True),
        ("time", _NUMBER, True),
        ("prediction", _NUMBER, not kind.predicts_classes),
        ("decision", _TEXT, kind.defers),
        ("review", _TRUTH, kind.defers),
        ("set", _CLASSES, sets),
        ("includes_unknown", _TRUTH, sets),
        ("p_values", _MAP, output.p_values),
        ("adjusted", _MAP if sets else _NUMBER, config.calibration.sharpen),
        ("lower", _NUMBER, intervals),
        ("upper", _NUMBER, intervals),
        ("quantiles", _MAP, output.quantiles),
        ("p_value", _NUMBER, not kind.takes_labels),
        ("anomalous", _TRUTH, not kind.takes_labels),
        ("group", _TEXT, config.events.groups),
        ("confidence_level", _NUMBER, True),
        ("pool_size", _COUNT, True),
        ("status", _TEXT, True),
        ("audit", _TRUTH, config.labels.audit_fraction < 1 and not kind.defers),
        ("variant", _TEXT, config.events.variant),
        ("kept", _TEXT, output.keep),
        ("size", _NUMBER if intervals else _COUNT, kind.takes_labels and not kind.defers),
        ("turn", _COUNT, judges),
        ("label", _NUMBER if intervals else _TEXT if kind.label_is_a_class else _CLASSES, judges),
        ("covered", _TRUTH, judges),
        ("default", _TRUTH, judges and config.labels.default is not None),
        ("interval_score", _NUMBER, judges and intervals),
        ("error", _TEXT, True),
    ]
    return pa.schema([(name, type) for name, type, is_there in columns if is_there])


class Output:
    """Turns one task's results into rows of the schema."""

    def __init__(self, outputs: Outputs, schema: pa.Schema) -> None:
        self._outputs, self._schema, self._turns = outputs, schema, 0

    def of(self, results: Results) -> pa.Table:
        letters = results.dead_letters
        ids = [(letter.source.value or b"").decode() for letter in letters]
        tables = [self.errors(ids, [*map(error_of, letters)])]
        if results.served:
            tables.append(self._regions(results.served))
        if results.judged and "turn" in self._schema.names:
            tables.append(self._outcomes(results.judged))
        return pa.concat_tables(tables)

    def errors(self, ids: Sequence[str], errors: Sequence[str]) -> pa.Table:
        return self._table({"id": [id or None for id in ids], "error": errors})

    def _regions(self, served: Served) -> pa.Table:
        columns = self._outputs.region_columns(served) | {"size": served.sizes}
        for name in columns.keys() & {"kept", "quantiles"}:
            values = [None if each is UNSET else each for each in columns[name]]
            columns[name] = [each and bytes(each) for each in values] if name == "kept" else values
        return self._table(columns)

    def _outcomes(self, judged: Judged) -> pa.Table:
        first, self._turns = self._turns, self._turns + len(judged)
        return self._table(
            {
                "id": [row.record.id for row in judged.rows],
                "time": judged.predictions["time"],
                "variant": judged.predictions["variant"],
                "turn": np.arange(first, self._turns),
                "label": judged.labels,
                "covered": np.where(judged.is_warm, judged.covered, np.array(None))
                if judged.kind.defers
                else judged.covered,
                "default": judged.rows["is_default"],
                "interval_score": judged.interval_scores,
            }
        )

    def _table(self, columns: Mapping[str, Any]) -> pa.Table:
        size = len(columns["id"])
        arrays = [
            pa.array(columns[each.name], each.type) if each.name in columns else pa.nulls(size, each.type)
            for each in self._schema
        ]
        return pa.table(arrays, schema=self._schema)


def finished(emitted: DataFrame, config: Config, given: StructType) -> DataFrame:
    """The result, from the tasks' rows. `given` is the schema of the input."""
    frame = _with_outcomes(emitted) if "turn" in emitted.columns else emitted
    time = functions.timestamp_micros(functions.rint(frame["time"] * 1e6).try_cast("long"))
    replaced = {
        "time": [time.alias("time")],
        "kept": [_kept(path, given) for path in config.output.kept_paths],
    }
    return frame.select(*(column for name in frame.columns for column in replaced.get(name, [frame[name]])))


def _with_outcomes(emitted: DataFrame) -> DataFrame:
    """The regions and the errors, with the latest outcome of each region in its row."""
    names = [name for name in _OF_OUTCOMES if name in emitted.columns]
    event = Window.partitionBy(*(name for name in ("id", "time", "variant") if name in emitted.columns))
    latest = functions.max_by(functions.struct(*names), "turn").over(event)
    frame = emitted.withColumn("latest", latest).where(functions.isnull("turn"))
    columns = {name: frame["latest"][name] for name in names}
    if "default" in columns:
        columns["default"] = functions.coalesce(columns["default"], functions.lit(False))
    return frame.withColumns(columns).drop("latest", "turn")


def _kept(path: str, given: StructType) -> Column:
    """A field of `output.keep`. A plain column keeps its type, and any other field is text or JSON."""
    text = functions.from_json("kept", "map<string, string>")[path]
    type = given[path].dataType if path in given.names else None
    return (text.try_cast(type) if isinstance(type, AtomicType) else text).alias(f"kept_{path}")
