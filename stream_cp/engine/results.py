"""What a batch gathers while its records are taken, and the results that the operator returns."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

from msgspec import Struct, field

from stream_cp.conformal.alarms.monitors import Alarm
from stream_cp.counting.rows import Batch
from stream_cp.counting.tables import Judged, Labelled, Prediction, Served
from stream_cp.formats.outputs import DeadLetter, Outputs
from stream_cp.formats.records import Record, Source


class Letter(Struct):
    """A dead letter, with the numbers of the batch's regions and outcomes that came before it."""

    letter: DeadLetter
    after: tuple[int, int]
    # The record, if it was the join that rejected it.
    record: Record | None = None


class Log(Struct):
    """The rows of the batch in progress, from all of its lanes."""

    served: list[Prediction] = field(default_factory=list)
    judged: list[Labelled] = field(default_factory=list)
    # The labels of decisions that were not to be reviewed, each with the decision's variant.
    unasked: list[tuple[Record, str | None]] = field(default_factory=list)

    def placed(self, letter: DeadLetter) -> Letter:
        return Letter(letter, (len(self.served), len(self.judged)))


class Counted(NamedTuple):
    """What one lane has counted of a batch. It has p-values only after `Operator.rank_labels`."""

    variant: str | None
    rows: Batch
    p_values: Sequence[float]


class Results(Struct, frozen=True):
    """A batch's regions, outcomes and dead letters, each in the order that they were emitted."""

    served: Served
    judged: Judged
    letters: list[Letter]
    # Each alarm, with the source of the label that set it off.
    alarms: list[tuple[Alarm, Source]]
    counted: list[Counted]
    outputs: Outputs
    unasked: Sequence[tuple[Record, str | None]] = ()

    @property
    def dead_letters(self) -> list[DeadLetter]:
        return [each.letter for each in self.letters]

    def records(
        self, *, regions: bool = True, outcomes: bool = True, dead_letters: bool = True
    ) -> Sequence[Any]:
        """The outputs of those types in one order, as `outputs.encode` takes them."""
        records: list[Any] = []
        if regions:
            records += self.outputs.regions(self.served)
        if outcomes:
            records += self.outputs.outcomes(self.judged)
        if dead_letters:
            records += self.outputs.dead_letters(self.dead_letters)
        if regions + outcomes + dead_letters < 2:
            return records
        places: list[tuple[int, float]] = [(row, inf) for row in range(len(self.served) * regions)]
        places += [(row.position, at + 0.5) for at, row in enumerate(self.judged.rows if outcomes else ())]
        places += [each.after for each in self.letters if dead_letters]
        return [records[at] for at in sorted(range(len(records)), key=places.__getitem__)]
