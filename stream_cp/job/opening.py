"""Makes a job's operator: new, or as its directory holds it, and then reset and warm-started."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from stream_cp.backtest.io import fitting, history, state_file
from stream_cp.backtest.replay import Bookmark
from stream_cp.config.durations import span
from stream_cp.config.schema import Config
from stream_cp.config.state import State
from stream_cp.engine import persistence
from stream_cp.engine.changes import compatibility, resets
from stream_cp.engine.operator import Operator, WarmStart
from stream_cp.job import journal
from stream_cp.plurals import counted
from stream_cp.state.frames import StateError

Say = Callable[[str], None]


def is_timed(config: Config, given: Mapping[str, Any], path: Path | None) -> bool:
    """Whether time is in seconds. If not it counts events, as in a backtest of records that have no time.

    Without `events.time`, a job goes by the clock if the `given` settings need one, or its state did so.
    """
    if config.events.time:
        return True
    if stored := state_file.made_under(path):
        return stored["time"] == "timestamps"
    spans = [given.get(f"labels.{name}") for name in ("wait", "mature_after", "revise_within")]
    has_duration = any(each and span("", each, timed=False) == inf for each in spans)
    return has_duration or len(config.monitor.slice_fields) < len(config.monitor.slice_paths)


def new_operator(config: Config, *, timed: bool) -> Operator:
    """Its tables are in memory, even with `state.directory`."""
    return Operator(
        replace(config if timed else fitting.with_usable_label_times(config), state=State()), timed=timed
    )


def operator_for(config: Config, path: Path | None, say: Say, *, timed: bool) -> Operator:
    """With the state in that file, if there is one, and with the resets that are due."""
    operator = new_operator(config, timed=timed)
    if path is None:
        resets.apply(operator)
        return operator
    persistence.check_can_be_stored(operator)
    if is_resumed := path.exists():
        operator, bookmark = journal.restore(path, lambda: new_operator(config, timed=timed))
        waiting = msgspec.convert(bookmark or {}, Bookmark)  # the labels that a backtest still held back
        if labels := [*(label for _, label in waiting.held), *waiting.timed, *waiting.unclaimed]:
            operator.apply([each.to_record() for each in labels])
    with state_file.naming(path):
        for emptied in resets.apply(operator):
            if is_resumed:
                say(f"the {emptied}")
    return operator


def warm_start(operator: Operator, source: str | os.PathLike[str], say: Say, warn: Say) -> None:
    """Fills the empty pools from a file of labelled history, or from the state of a backtest or of a job."""
    path = Path(source).expanduser()
    path = own if (own := journal.file_in(path)).exists() else path
    saved = (
        _pools_in(path, operator.config)
        if state_file.is_one(path)
        else history.scores(path, operator.config, say, warn)
    )
    if scores := operator.warm_start(saved):
        say(f"warm-started with {counted(scores, 'score')}")
    else:
        say(f"there is no empty pool that {path} could fill")


def _pools_in(path: Path, config: Config) -> WarmStart:
    """The scores must have been made as this config would make them."""
    made_under = state_file.checkpoint(path).made_under
    new = partial(Operator, config, timed=made_under["time"] == "timestamps")
    operator, _ = journal.restore(path, new)
    with state_file.naming(path):
        if changes := compatibility.changes(made_under, operator):
            raise StateError(str(changes[0]))
    return operator.save_for_warm_start()
