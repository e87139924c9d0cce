"""Checks a config against a frame's columns on the driver, before Spark runs anything."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from stream_cp.backtest.api import ConfigSource
from stream_cp.backtest.io import header
from stream_cp.backtest.io.sources import Reading
from stream_cp.backtest.replay import operator_for_a_file
from stream_cp.config import loading, rules
from stream_cp.config.schema import Config, Events
from stream_cp.conformal.mistakes import warn
from stream_cp.engine import persistence
from stream_cp.errors import UsageError
from stream_cp.formats.predictions import ALL_FIELDS

_REFUSED = {
    "calibration.fallback": "each group has a task of its own, so no pool is shared",
    "calibration.max_groups": "each group has a task of its own, however many there are",
    "state.directory": "Spark keeps the state, in a query's checkpointLocation",
}


def for_frame(source: ConfigSource, columns: Sequence[str], *, is_stored: bool) -> Config:
    """The config to run with. Raises `UsageError` if it cannot work on Spark, or on these columns."""
    config = loading.from_settings(loading.settings(source))
    for key in config.changed_keys(*_REFUSED):
        raise UsageError(f"{key} cannot take effect on Spark, where {_REFUSED[key]}: remove the key")
    if config.events.time is None:
        raise UsageError(
            "Spark's rows have no order, and a region may use only the labels that came before its event:"
            " set events.time to the column that says when each row came"
        )
    config = _fitted(
        config, header.columns([each.strip() for each in columns], "the frame", Reading([config]))
    )
    operator = operator_for_a_file(config)
    if is_stored:
        persistence.check_can_be_stored(operator)
    for notice in rules.idle_settings(config, timed=True):
        warn(notice)
    for key in config.changed_keys("monitor."):
        warn(f"{key} has no effect, since Spark gives regions and no summary")
    return config


def _fitted(config: Config, columns: Sequence[str]) -> Config:
    """A stream has no first records to guess from, so only the names of the columns count."""
    has = partial(header.has_all, columns)
    events, usual, among = config.events, Events(), header.listed(columns)
    if not has(*events.ids):
        raise UsageError(
            f"the frame: no column {events.id!r} among {among}: set events.id to the column, or the list of"
            " columns, that tells events apart"
        )
    if config.labels.time and not has(config.labels.time):
        raise UsageError(f"the frame: no column {config.labels.time!r} (labels.time) among {among}")
    if config.model.factory:
        is_flat = events.features == usual.features and not has(events.features)
        return replace(config, events=replace(events, features=ALL_FIELDS)) if is_flat else config
    if events.prediction == usual.prediction and not (
        has(events.prediction) or (events.classes and has(*events.classes))
    ):
        raise UsageError(
            f"the frame: no column {events.prediction!r} among {among}: set events.prediction, or"
            " model.factory to host a model"
        )
    return config
