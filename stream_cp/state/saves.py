"""The format of stored state, which state files and the changelog topic share.

A snapshot is a save of everything: any number of `Scores` and `Entries`, closed by one `Checkpoint`, each in
a frame of its own. A delta is a save of what changed since the save before: one `Delta`, or in format 1 the
same parts as a snapshot. With `events.variant`, a save begins with such parts for each variant, which carry
its name. The names of the fields below are stored, and the order of a `Delta`'s, so none may change.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from stream_cp.state import frames, patches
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
    """The end of a snapshot, with all state other than the scores and the tables."""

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
    # What `counting.recorder.Recorder` saved.
    diagnostics: dict[str, Any] | None = None
    # The jumps that the event clock and the label clock are holding back.
    jumps: tuple[Jump | None, Jump | None] = (None, None)
    # The sum of the interval scores so far, and their number.
    interval_scores: tuple[float, int] = (0.0, 0)
    # `counting.totals.Totals.sums`.
    sums: list[tuple[tuple[str, ...], float]] = []
    variant: str | None = None
    # What `engine.room.Room` knows: an entry's weight, and the stride of those that may wait.
    room: tuple[int, float] | None = None
    # The runs of `engine.fingerprints`, each with its time. A delta has only the new ones.
    fingerprints: list[tuple[float, bytes]] = []
    # Only a snapshot has these: the resets so far, and the config keys that thresholds depend on.
    resets: list[AppliedReset] = []
    settings: dict[str, Any] | None = None


class Delta(Struct, array_like=True):
    """All that has changed in one operator. It is an array, since names would outweigh a few records."""

    variant: str | None
    scores: dict[str, bytes]
    changes: dict[TableName, list[Change]]
    # As in a `Checkpoint`. Their owners give only what is new.
    calibrator: dict[str, Any]
    diagnostics: dict[str, Any] | None
    # Leads from the last save's `_PATCHED` fields, as a list, to this one's.
    patch: patches.Patch
    fingerprints: list[tuple[float, bytes]] = []


_PATCHED = (
    *("made_under", "tally", "rows", "total_size", "event_clock", "label_clock", "bookmark"),
    *("allowed_misses", "jumps", "interval_scores", "sums", "room"),
)
# A small delta is mostly names and the same few times, so it is deflated. A large one would gain little.
_MOST_DEFLATED, _WINDOW = 2**13, -11
# What a small delta is likely to hold. It cannot be read without these bytes, so they must not change.
_USUAL_WORDS = (
    b"\xa4auto\xa5since\xa4held\xa8immature\xa9revisable\xa4seen\xa5edits\xa6@class\xa6@group\xa7recent:"
    b"\xa8monitor:\xa7pending\xa7settled\xaacalibrated\xcb?\xee\x66\x66\x66\x66\x66\x66"
    b"\xcb?\xec\xcc\xcc\xcc\xcc\xcc\xcd\xcb?\xf0\0\0\0\0\0\0\xc0\x90\xc0\xc2\xc3\xc0\xc0\xc0\xc0\x90"
    b"\xa9shortfall\x81\xa0\xa5draws\0\xadmonitor_draws\xa7watches\x81\xa0\x93\xc2\x94\xa4runs\x81\xa0\x94"
    b"\x81\xa7batches\x91\x96\x81\xa7offsets\x82\xa6events\xa6labels"
)
# Equal to no value, so a patch replaces it.
_UNKNOWN = object()

Part = Scores | Entries | Checkpoint

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Part).decode
_decode_delta = msgspec.msgpack.Decoder(Delta).decode


class Section(NamedTuple):
    """One operator's share of a save."""

    scores: Mapping[str, Any]
    changes: Mapping[TableName, Iterable[Change]]
    checkpoint: Checkpoint


class Baseline:
    """The fields of one operator's last checkpoint that the next delta patches, to write it or to read it."""

    def __init__(self) -> None:
        self._read: list[Any] | None = None
        self.start_writing()

    def start_writing(self) -> None:
        """The next delta relies on no earlier save, which another worker may have written."""
        self._written = [_UNKNOWN] * len(_PATCHED)

    def note_snapshot(self, checkpoint: Checkpoint) -> None:
        """A reader may come from this snapshot or from the last delta, so only what they share is known."""
        pairs = zip(self._written, _patched_fields(checkpoint), strict=True)
        self._written = [old if old == new else _UNKNOWN for old, new in pairs]

    def delta(self, section: Section) -> Delta:
        scores, changes, checkpoint = section
        before, self._written = self._written, _patched_fields(checkpoint)
        return Delta(
            checkpoint.variant,
            {pool: np.asarray(some, _FLOAT).tobytes() for pool, some in scores.items()},
            {table: listed for table, some in changes.items() if (listed := [*some])},
            checkpoint.calibrator,
            checkpoint.diagnostics,
            patches.between(before, self._written),
            checkpoint.fingerprints,
        )

    def read(self, end: Checkpoint | Delta) -> Checkpoint:
        """The whole checkpoint of a save that ends so."""
        if isinstance(end, Checkpoint):
            self._read = _patched_fields(end)
            return end
        own: dict[str, Any] = {
            "variant": end.variant,
            "calibrator": end.calibrator,
            "diagnostics": end.diagnostics,
        }
        own["fingerprints"] = end.fingerprints
        try:
            self._read = fields = patches.applied(self._read or [None] * len(_PATCHED), end.patch)
            return msgspec.convert(dict(zip(_PATCHED, fields, strict=True)) | own, Checkpoint)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise StateError("is damaged: a delta does not fit the state before it") from None


def write_delta(deltas: Iterable[Delta]) -> bytes:
    """One save of these. The last has no variant."""
    bodies = [*map(_encode, deltas)]
    if sum(map(len, bodies)) > _MOST_DEFLATED:
        return b"".join(frames.wrap(bodies, frames.PATCHING))
    return b"".join(frames.wrap(map(_deflated, bodies), frames.DEFLATED))


def write_snapshot(*sections: Section, interleaved: bool = False) -> Iterator[bytes]:
    """The frames of one save, made one at a time as they are asked for. The last section has no variant.

    Checkpoints are encoded at this call, since they may share objects with an operator that goes on.
    """
    parts = [
        chain(_scores(dict(scores)), _entries(changes, checkpoint.variant), [_encode(checkpoint)])
        for scores, changes, checkpoint in sections
    ]
    return frames.wrap(chain.from_iterable(parts), frames.INTERLEAVED if interleaved else frames.PLAIN)


class Reader:
    """Reads one save from bytes in pieces of any size. Unless `may_go_on`, nothing may follow it."""

    def __init__(self, *, may_go_on: bool = False) -> None:
        self._frames, self._may_go_on = frames.Unwrapper(), may_go_on
        self._scores: dict[str, bytearray] = defaultdict(bytearray)
        self.done = False

    def feed(self, data: bytes) -> Iterator[Entries | Checkpoint | Delta]:
        """The parts that `data` completes.

        Scores are kept for `take_scores`, so that a pool is sorted once.
        """
        for body in self._frames.feed(data):
            try:
                part = _decoded(body, self._frames.version)
            except (msgspec.DecodeError, zlib.error) as error:
                raise StateError(f"is damaged: {error}") from None
            if isinstance(part, Scores):
                self._scores[part.pool] += part.scores
                continue
            if isinstance(part, Delta):
                for pool, raw in part.scores.items():
                    self._scores[pool] += raw
                yield from (Entries(table, changes, part.variant) for table, changes in part.changes.items())
            yield part
            if not isinstance(part, Entries) and part.variant is None:
                self.done = True
                break
        if self.done and self.rest and not self._may_go_on:
            if self.rest.startswith(frames.JOURNAL_MARK):
                raise StateError("is that of a job which runs, or was killed: start that job, and stop it")
            raise StateError("is damaged: it goes on past its end")

    @property
    def rest(self) -> bytearray:
        """Once it is done, what it was fed past the save's end."""
        return self._frames.unread

    def take_scores(self) -> dict[str, Any]:
        scores = {pool: np.frombuffer(raw, _FLOAT) for pool, raw in self._scores.items()}
        self._scores.clear()
        return scores


def read_checkpoint(pieces: Iterable[bytes]) -> Checkpoint:
    """The checkpoint of the snapshot in `pieces`."""
    reader = Reader()
    for data in pieces:
        for part in reader.feed(data):
            if isinstance(part, Checkpoint) and part.variant is None:
                return part
        reader.take_scores()  # frees them
    raise StateError("is cut short")


def _deflated(body: bytes) -> bytes:
    deflater = zlib.compressobj(3, wbits=_WINDOW, memLevel=3, zdict=_USUAL_WORDS)
    return deflater.compress(body) + deflater.flush()


def _decoded(body: bytes, version: int) -> Part | Delta:
    if version == frames.DEFLATED:
        body = zlib.decompressobj(_WINDOW, _USUAL_WORDS).decompress(body, _MOST_DEFLATED)
    return _decode_delta(body) if version >= frames.PATCHING else _decode(body)


def _patched_fields(checkpoint: Checkpoint) -> list[Any]:
    """A copy of them, in the types that a reader gets."""
    fields: list[Any] = msgspec.msgpack.decode(_encode([getattr(checkpoint, name) for name in _PATCHED]))
    return fields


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
