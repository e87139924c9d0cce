"""The format of stored state, which state files and the changelog topic share.

A save is any number of `Scores` and `Entries`, closed by one `Checkpoint`, each in a frame of its own. A
snapshot is a save of everything, and a delta is a save of what changed since the save before. With
`events.variant`, it begins with such parts for each variant, which carry its name. The names of the fields
below are stored, so none may change.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from stream_cp.state import frames
from stream_cp.state.frames import StateError
from stream_cp.state.store import Change, TableName

_FRAME_BYTES, _FRAME_ENTRIES = 2**18, 128
_FLOAT = np.dtype("<f8")


class Scores(Struct, tag="scores"):
    """Scores to add to the pool of that name, as raw float64."""

    pool: str
    scores: bytes


class Entries(Struct, tag="entries", omit_defaults=True):
    """Changes to one of the join's tables, in order."""

    table: TableName
    changes: list[Change]
    variant: str | None = None


class Jump(Struct, frozen=True):
    """A jump in time that a clock does not yet follow, and the number of records that have come since."""

    start: float
    end: float
    records: int


class AppliedReset(Struct, frozen=True, omit_defaults=True):
    """An entry of `[[resets]]` that the state has had."""

    name: str
    # How many scores it removed, and how many events the statistics had counted by then.
    scores: int = 0
    events: int = 0
    # The groups and the classes that it named. None stands for all.
    groups: list[str] | None = None
    labels: list[str] | None = None


class Checkpoint(Struct, tag="checkpoint", omit_defaults=True):
    """The end of a save, with all state that is small enough to write whole each time."""

    # The settings that give the stored scores and times their meaning.
    made_under: dict[str, str]
    tally: list[tuple[tuple[str, ...], int]]
    # The number of events that got a region.
    rows: int
    total_size: float
    # The predictor's state other than its scores.
    calibrator: dict[str, Any]
    event_clock: list[float]
    label_clock: list[float]
    # The host's position in its input.
    bookmark: Any
    # The sum of the judged regions' target error rates.
    allowed_misses: float | None = None
    # What `diagnostics.recorder.Recorder` saved.
    diagnostics: dict[str, Any] | None = None
    # The jumps that the event clock and the label clock are holding back.
    jumps: tuple[Jump | None, Jump | None] = (None, None)
    # The sum of the interval scores so far, and their number.
    interval_scores: tuple[float, int] = (0.0, 0)
    # `engine.totals.Totals.sums`.
    sums: list[tuple[tuple[str, ...], float]] = []
    variant: str | None = None
    # Only a snapshot has these: the resets so far, and the config keys that thresholds depend on.
    resets: list[AppliedReset] = []
    settings: dict[str, Any] | None = None


Part = Scores | Entries | Checkpoint

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Part).decode


class Section(NamedTuple):
    """One operator's share of a save."""

    scores: Mapping[str, Any]
    changes: Mapping[TableName, Iterable[Change]]
    checkpoint: Checkpoint


def write(*sections: Section, interleaved: bool = False) -> Iterator[bytes]:
    """The frames of one save, made one at a time as they are asked for. The last section has no variant.

    Checkpoints are encoded at this call, since they may share objects with an operator that goes on.
    """
    parts = [
        chain(_scores(dict(scores)), _entries(changes, checkpoint.variant), [_encode(checkpoint)])
        for scores, changes, checkpoint in sections
    ]
    return frames.wrap(chain.from_iterable(parts), frames.INTERLEAVED if interleaved else frames.PLAIN)


class Reader:
    """Reads one save from bytes that come in pieces of any size."""

    def __init__(self) -> None:
        self._frames = frames.Unwrapper()
        self._scores: dict[str, bytearray] = defaultdict(bytearray)
        self.done = False

    def feed(self, data: bytes) -> Iterator[Entries | Checkpoint]:
        """The parts that `data` completes.

        Scores are kept for `take_scores`, so that a pool is sorted once.
        """
        for body in self._frames.feed(data):
            try:
                part: Part = _decode(body)
            except msgspec.DecodeError as error:
                raise StateError(f"is damaged: {error}") from None
            if isinstance(part, Scores):
                self._scores[part.pool] += part.scores
                continue
            yield part
            if isinstance(part, Checkpoint) and part.variant is None:
                self.done = True
                break
        if self.done and self._frames.unread:
            raise StateError("is damaged: it goes on past its end")

    def take_scores(self) -> dict[str, Any]:
        scores = {pool: np.frombuffer(raw, _FLOAT) for pool, raw in self._scores.items()}
        self._scores.clear()
        return scores


def read_checkpoint(pieces: Iterable[bytes]) -> Checkpoint:
    """The checkpoint of the save in `pieces`."""
    reader = Reader()
    for data in pieces:
        for part in reader.feed(data):
            if isinstance(part, Checkpoint) and part.variant is None:
                return part
        reader.take_scores()  # frees them
    raise StateError("is cut short")


def _scores(scores: dict[str, Any]) -> Iterator[bytes]:
    """The bodies of the frames that hold these scores.

    Lets go of each pool's copy once it is written, since the rest of a snapshot can take minutes.
    """
    for pool in [*scores]:
        raw = np.asarray(scores.pop(pool), _FLOAT).view(np.uint8)
        for start in range(0, len(raw), _FRAME_BYTES):
            yield _encode(Scores(pool, raw[start : start + _FRAME_BYTES].tobytes()))


def _entries(changes: Mapping[TableName, Iterable[Change]], variant: str | None) -> Iterator[bytes]:
    for table, entries in changes.items():
        remaining = iter(entries)
        while batch := list(islice(remaining, _FRAME_ENTRIES)):
            if len(body := _encode(Entries(table, batch, variant))) <= _FRAME_BYTES:
                yield body
            else:
                yield from (_encode(Entries(table, [change], variant)) for change in batch)
