"""Answers the records of one call from an operator, with no I/O.

A record that is refused changes nothing, since its caller is told and may send it again. Nor does a retry.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from operator import is_
from typing import NamedTuple

from stream_cp.counting.tables import Judged, Served
from stream_cp.engine.operator import Operator
from stream_cp.engine.results import Letter, Results
from stream_cp.formats.codec import Decoded
from stream_cp.formats.outputs import Column, DeadLetter
from stream_cp.formats.records import BadRecord, Record
from stream_cp.job.answers import Answers
from stream_cp.job.calls import Call, Reader
from stream_cp.job.recent import Answer

# Calls of fewer records share an open batch, until it has so many.
BATCH_RECORDS = 250


class Taken(NamedTuple):
    """What became of a call's records."""

    # Each as it was given, or its dead letter if it was refused.
    records: list[Decoded]
    # The places of those that were neither retried, nor refused before the join.
    new: Sequence[int]
    # The answers as columns, if every record has just got one, and all are of one type.
    columns: dict[str, Column] | None


class Desk:
    """`on_batch` is given the results of each batch that ends. The operator can be read only between two."""

    def __init__(
        self, operator: Operator, on_batch: Callable[[Operator, Results], None] = lambda *_: None
    ) -> None:
        self.operator, self.answers, self._on_batch = operator, Answers(operator), on_batch
        # The records in the open batch.
        self.open_records = 0

    def take(self, records: list[Decoded], *, leave_open: bool, goes_on: bool = False) -> Taken:
        """With `leave_open`, a few records are counted later. A call that `goes_on` keeps all its answers."""
        stays_open = leave_open and len(records) < BATCH_RECORDS
        if not stays_open or self.open_records >= BATCH_RECORDS:
            self.end_batch()
        usable: list[Record] = [each for each in records if type(each) is Record]
        places: Sequence[int] = range(len(records))
        if len(usable) < len(records):
            places = [at for at, each in enumerate(records) if type(each) is Record]
        if retries := self.answers.retries(usable):
            new = [at for at in range(len(usable)) if at not in retries]
            places, usable = [places[at] for at in new], [usable[at] for at in new]
        if not usable:
            return Taken(records, (), None)
        if not goes_on:
            self.answers.forget_oldest()
        refusals, columns = self._apply(usable, stays_open=stays_open)
        for at, letter in refusals.items():
            records[places[at]] = letter
        return Taken(records, places, columns if len(usable) == len(records) else None)

    def redo(self, entries: Iterable[Sequence[Call]]) -> None:
        """Takes the calls from a journal as they were first taken."""
        reader = Reader(self.operator)
        for calls in entries:
            self.take(reader.of_calls(calls), leave_open=True)
        self.end_batch()

    def answer(self, record: Decoded) -> list[Answer] | DeadLetter:
        """For a record that `take` has given back. A label has one for each region that it has judged."""
        if type(record) is not Record:
            return record if isinstance(record, DeadLetter) else []
        if (found := self.answers.of(record)) or not record.is_event:
            return found
        cause = (
            f"{self.operator.config.events.id!r}: {record.id[:100]!r} was served long ago, and its region"
            " is no longer kept. A new event needs a new id"
        )
        return DeadLetter.of(record.message.source, BadRecord("bad_id", cause))

    def end_batch(self) -> None:
        if self.open_records:
            self.open_records = 0
            self._on_batch(self.operator, self.operator.end_open())

    def _apply(
        self, given: list[Record], *, stays_open: bool
    ) -> tuple[dict[int, DeadLetter], dict[str, Column] | None]:
        """Gives the dead letters by their records' places, and `Taken.columns`."""
        operator = self.operator
        for record in given if operator.config.labels.revise_within is None else ():
            record.may_correct = False  # a worker would stop. Here the answer shows which label stands
        predicted = operator.with_predictions([*given])
        records = [each for each in predicted if type(each) is Record] if operator.model else given
        results, outdated = None, self.answers.outdated(given)
        if stays_open:
            if not self.open_records:
                operator.begin_open(2 * BATCH_RECORDS)
            self.open_records += len(given)
            served, judged, letters = operator.join_more(records)
        else:
            served, judged, letters = operator.join(records)
        refusals = self._refusals(predicted, served, letters)
        if not stays_open:
            results = operator.count(served, judged, letters)
        columns = self._keep(given, predicted, served, judged, refusals, outdated)
        if results:
            self._on_batch(operator, results)
        return refusals, columns

    def _refusals(
        self, records: Sequence[Decoded], served: Served, letters: list[Letter]
    ) -> dict[int, DeadLetter]:
        """Those of a model and of the join. It takes them back out of the operator's count."""
        refusals, tally = {}, self.operator.ledger.totals.tally
        if self.operator.model:
            refusals = {at: each for at, each in enumerate(records) if type(each) is DeadLetter}
        if letters:
            places = {id(each): at for at, each in enumerate(records)}
            for row in served.rows:  # only the label that it brought can have been rejected
                del places[id(row.event)]
            for each in letters:
                if each.record and (at := places.get(id(each.record))) is not None:
                    refusals[at] = each.letter
                    tally.take_back(("rejected", each.letter.reason))
        return refusals

    def _keep(
        self,
        given: list[Record],
        records: Sequence[Decoded],
        served: Served,
        judged: Judged,
        refused: Container[int],
        outdated: set[str],
    ) -> dict[str, Column] | None:
        """Keeps the answers, and gives `Taken.columns`. The join took `records` for those `given`."""
        outputs, answers, whole = self.operator.outputs, self.answers, None
        if served:
            columns, events = outputs.region_columns(served), given
            if len(served) == len(given):
                whole = columns
            else:
                as_given = dict(zip(map(id, records), given, strict=True))
                events = [as_given[id(row.event)] for row in served.rows]
            outdated = outdated and outdated & {row.event.id for row in served.rows if row.awaited}
            answers.keep_regions(columns, events, outdated)
        judges = [row.record for row in judged.rows]
        if judges and self.operator.kind.takes_labels:
            answers.keep_outcomes(columns := outputs.outcome_columns(judged), judges)
            if not served and len(judges) == len(given) and all(map(is_, judges, given)):
                whole = columns
        if whole is None:
            done = {*map(id, judges), *(id(row.event) for row in served.rows)}
            answers.keep_unanswered(
                each for at, each in enumerate(given) if not (at in refused or id(records[at]) in done)
            )
        return whole
