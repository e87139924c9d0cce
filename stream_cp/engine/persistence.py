"""Saves an operator's state as a snapshot or a delta, and loads it back.

A save holds the effects of records, not the records, so a restored operator agrees with the regions already
published even under a new level or a new release. Only a model that learns is restored by teaching it again.
"""

from collections.abc import Container, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from stream_cp.conformal.storage import Saved
from stream_cp.counting.tally import Tally
from stream_cp.counting.totals import Sums
from stream_cp.engine.changes import compatibility
from stream_cp.engine.lane import Lane, Ledger
from stream_cp.engine.operator import Operator
from stream_cp.migrations import old_statistics
from stream_cp.state import saves
from stream_cp.state.saves import Checkpoint, Delta, Entries, Section
from stream_cp.state.store import TableName

# Tables, each by its operator's variant and its name.
Tables = Container[tuple[str | None, TableName]]
# Each delta needs these, and they follow from the config alone.
_MADE_UNDER = WeakKeyDictionary[Operator, dict[str, str]]()


def snapshot(
    operator: Operator, bookmark: Any, *, interleaved: bool = False, leaving_out: Tables = ()
) -> Iterator[bytes]:
    """All of the state as it is at this call, in pieces. The operator may go on while they are taken.

    `bookmark` is the host's position in its input, which is stored with the state. `interleaved` says that
    deltas will be stored between the pieces. The tables of `leaving_out` are stored in some other way.
    """
    made_under = _made_under(operator)
    sections = (_whole(each, made_under, bookmark, leaving_out) for each in _in_stored_order(operator))
    return saves.write_snapshot(*sections, interleaved=interleaved)


def delta(operator: Operator, bookmark: Any) -> bytes:
    """What changed since the last delta."""
    made_under = _made_under(operator)
    return saves.write_delta(_changes(each, made_under, bookmark) for each in _in_stored_order(operator))


def check_can_be_stored(operator: Operator) -> None:
    """Raises now what the first save would raise later."""
    for lane in operator.lanes.values():
        lane.predictor.check_can_be_stored()


class Loader:
    """Applies one save to an operator: a snapshot to a new one, a delta to the state that came before it.

    A later save may be under other settings. So only `resets.apply`, after the last, can accept them.
    """

    def __init__(self, operator: Operator, reader: saves.Reader | None = None) -> None:
        self.operator = operator
        self.bookmark: Any = None
        self._reader = reader or saves.Reader()

    @property
    def done(self) -> bool:
        return self._reader.done

    def feed(self, data: bytes) -> None:
        for part in self._reader.feed(data):
            ledger = self.operator.part(part.variant)
            if isinstance(part, Entries):
                ledger.tables.store[part.table].apply(part.changes)
            else:
                checkpoint = ledger.baseline.read(part)
                compatibility.changes(
                    checkpoint.made_under, self.operator
                )  # refuses those that no reset allows
                self.operator.stored_under, self.bookmark = checkpoint.made_under, checkpoint.bookmark
                _restore(ledger, checkpoint, self._reader.take_scores(), whole=isinstance(part, Checkpoint))


def _restore(ledger: Ledger, checkpoint: Checkpoint, scores: dict[str, Any], *, whole: bool) -> None:
    tables, totals = ledger.tables, ledger.totals
    ledger.resets = checkpoint.resets or ledger.resets
    tables.event_clock.recent.extend(checkpoint.event_clock)
    tables.label_clock.recent.extend(checkpoint.label_clock)
    tables.event_clock.jump, tables.label_clock.jump = checkpoint.jumps
    tables.events = checkpoint.rows
    tables.room.weight, tables.room.stride = checkpoint.room or (0, 1.0)
    tables.finished.restore(checkpoint.fingerprints, whole=whole)
    totals.tally, totals.total_size = Tally(dict(checkpoint.tally)), checkpoint.total_size
    judged = totals.tally.warm("covered") + totals.tally.warm("missed")
    totals.expected_misses = checkpoint.allowed_misses or judged * ledger.kind.template.level.error_rate
    totals.interval_scores, totals.sums = checkpoint.interval_scores, Sums(checkpoint.sums)
    if isinstance(ledger, Lane):
        ledger.predictor.restore(Saved(scores, checkpoint.calibrator))
        if checkpoint.diagnostics:
            ledger.recorder.restore(old_statistics.upgraded(checkpoint.diagnostics))


def _in_stored_order(operator: Operator) -> list[Ledger]:
    """The variants come first, since the job's own checkpoint ends a save."""
    own, *variants = operator.parts()
    return [*variants, own]


def _made_under(operator: Operator) -> dict[str, str]:
    if operator not in _MADE_UNDER:
        _MADE_UNDER[operator] = compatibility.made_under(operator)
    return operator.stored_under or _MADE_UNDER[operator]


def _whole(ledger: Ledger, made_under: dict[str, str], bookmark: Any, leaving_out: Tables) -> Section:
    tables = ledger.tables.store.items()
    entries = {name: table.entries() for name, table in tables if (ledger.variant, name) not in leaving_out}
    checkpoint, scores = _checkpoint(ledger, made_under, bookmark), dict[str, Any]()
    if isinstance(ledger, Lane):
        (scores, checkpoint.calibrator), checkpoint.diagnostics = (
            ledger.predictor.save(),
            ledger.recorder.save(),
        )
    checkpoint.resets, checkpoint.fingerprints = ledger.resets, ledger.tables.finished.save()
    checkpoint.settings = ledger.config.changed_keys("calibration.", "events.classes")
    ledger.baseline.note_snapshot(checkpoint)
    return Section(scores, entries, checkpoint)


def _changes(ledger: Ledger, made_under: dict[str, str], bookmark: Any) -> Delta:
    changes = {name: table.changes() for name, table in ledger.tables.store.items()}
    checkpoint, scores = _checkpoint(ledger, made_under, bookmark), dict[str, Any]()
    if isinstance(ledger, Lane):
        scores, checkpoint.calibrator = ledger.predictor.save_changes()
        checkpoint.diagnostics = ledger.recorder.save_changes()
    checkpoint.fingerprints = ledger.tables.finished.save_changes()
    return ledger.baseline.delta(Section(scores, changes, checkpoint))


def _checkpoint(ledger: Ledger, made_under: dict[str, str], bookmark: Any) -> Checkpoint:
    """What a snapshot and a delta hold alike."""
    tables, totals = ledger.tables, ledger.totals
    return Checkpoint(
        made_under=made_under,
        tally=sorted(totals.tally.items()),
        rows=tables.events,
        total_size=totals.total_size,
        calibrator={},
        event_clock=[*map(float, tables.event_clock.recent)],
        label_clock=[*map(float, tables.label_clock.recent)],
        bookmark=bookmark if ledger.variant is None else None,
        allowed_misses=totals.expected_misses,
        interval_scores=totals.interval_scores,
        jumps=(tables.event_clock.jump, tables.label_clock.jump),
        sums=sorted(totals.sums.items()),
        variant=ledger.variant,
        room=(tables.room.weight, tables.room.stride),
    )
