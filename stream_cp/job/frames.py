"""Puts the answers for a frame's rows into a frame of the same library."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_cp.backtest.event_table import as_array, flattened, for_a_table
from stream_cp.backtest.io.region_frames import frame_of, library_of
from stream_cp.backtest.running import without_collecting
from stream_cp.conformal.mistakes import warn
from stream_cp.errors import UsageError
from stream_cp.formats.outputs import Column, DeadLetter, schemas
from stream_cp.job.answers import as_columns
from stream_cp.job.host import Host
from stream_cp.plurals import counted

# The fields that a record has only where they are true.
_FLAGS = ("default", "revised")


@without_collecting()
def answers_for(frame: Any, host: Host, *, are_labels: bool) -> Any:
    """A row for each answer. A bad row gets a warning, and rows from a pandas frame keep their index."""
    if isinstance(frame, (list, dict, str)):
        raise TypeError(f"expected a pandas, Polars or Arrow frame, not a {type(frame).__name__}")
    pieces, places, letters, rows = [], [], list[DeadLetter](), 0
    for piece in host.answer_frame(frame, are_labels=are_labels):
        if isinstance(piece, dict):
            size, own = len(piece["id"]), np.arange(len(piece["id"]))
        else:
            letters += [each for each in piece if isinstance(each, DeadLetter)]
            answers = [each if isinstance(each, list) else [] for each in piece]
            size, own = len(piece), np.arange(len(piece)).repeat([*map(len, answers)])
            piece = as_columns([each for some in answers for each in some])
        if piece:
            pieces.append(for_a_table(piece))
        places.append(rows + own)
        rows += size
    if letters and len(letters) == rows:
        raise UsageError(f"no row is usable: {letters[0].notice}")
    if letters:
        warn(letters[0].notice + f", and {counted(len(letters) - 1, 'more row')}" * (len(letters) > 1))
    names = ["outcome"] if are_labels else ["region", host.kind.schema_name]
    columns = _joined(pieces) or {
        name: np.empty(0, object) for each in names for name in schemas()[each]["required"]
    }
    result = frame_of(flattened(columns), host.kind, library_of(frame))
    if hasattr(frame, "iloc"):
        result.index = frame.index.take(np.concatenate([np.empty(0, int), *places]))
    return result


def _joined(pieces: Sequence[dict[str, Column]]) -> dict[str, Any]:
    columns = {
        name: np.concatenate([as_array(each.get(name, [None] * len(each["id"]))) for each in pieces])
        for name in dict.fromkeys(name for each in pieces for name in each)
    }
    types = {"time": float} | dict.fromkeys(_FLAGS, bool)
    return columns | {name: columns[name].astype(types[name]) for name in types.keys() & columns}
