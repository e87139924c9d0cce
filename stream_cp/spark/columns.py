"""Spark's names for columns and their types."""

import pyarrow as pa
from pyspark.sql import Column, functions

_NAMES = {
    pa.string(): "string",
    pa.binary(): "binary",
    pa.bool_(): "boolean",
    pa.int64(): "long",
    pa.float64(): "double",
    pa.list_(pa.string()): "array<string>",
    pa.map_(pa.string(), pa.float64()): "map<string, double>",
}


def named(name: str) -> Column:
    """The column of this very name, even if it has a dot."""
    return functions.col("`" + name.replace("`", "``") + "`")


def spark_schema(schema: pa.Schema) -> str:
    return ", ".join(f"`{field.name}` {_NAMES[field.type]}" for field in schema)
