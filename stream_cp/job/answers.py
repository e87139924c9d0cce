"""Keeps a job's latest answers, so that a call which is made again gets the same one and changes nothing.

The join decides what a second record of an id means, and counts it. A retry must not even be counted, so it
is told from the rest here, by a digest of its content.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from math import inf
from operator import attrgetter
from typing import Any
from zlib import crc32

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from stream_cp.counting.tables import Served
from stream_cp.engine.entries import pack
from stream_cp.engine.operator import Operator
from stream_cp.formats.outputs import Column
from stream_cp.formats.records import Record
from stream_cp.job.recent import OPTIONAL, Answer, Recent, answer_at

# Unless `labels.max_settled` is set, the regions take at most so much memory, and so do the outcomes.
_MOST_BYTES = 2**26
_ID, _LABEL, _IS_EVENT = map(attrgetter, ("id", "label", "is_event"))


class Answers:
    """Those of one operator: regions by id and variant, and outcomes by id."""

    def __init__(self, operator: Operator) -> None:
        self._operator, config, store = operator, operator.config, operator.tables.store
        self._regions, self._outcomes = Recent(store["regions"]), Recent(store["outcomes"])
        self._key = (lambda event: f"{event.variant!r}{event.id}") if config.events.variant else _ID
        self._content = attrgetter("input", "group", "label", *["time"] * bool(config.events.time))
        # What goes to the user's code is unchecked, and msgpack cannot hold every value.
        self._as_bytes: Any = (lambda value: ascii(value).encode()) if operator.runs_users_code else pack

    def retries(self, records: Sequence[Record]) -> set[int]:
        """The places of the records that repeat the latest one of their key, in this call or before it."""
        are_events, found = [*map(_IS_EVENT, records)], set[int]()
        for of_events in {*are_events}:
            places = [*compress(range(len(records)), map(of_events.__eq__, are_events))]
            own = records if len(places) == len(records) else [records[at] for at in places]
            kept, keys = (
                self._regions if of_events else self._outcomes,
                [*map(self._key if of_events else _ID, own)],
            )
            if len({*keys}) == len(keys) and kept.blocks.keys().isdisjoint(keys):
                continue
            digests = self._digests(own, of_events=of_events)
            latest, last = {key: kept.digest_of(key) for key in keys}, dict(zip(keys, digests, strict=True))
            settled = {key for key in last if last[key] == latest[key]}  # this call would end as it began
            for at, key, digest in zip(places, keys, digests, strict=True):
                if key in settled or latest[key] == digest:
                    found.add(at)
                latest[key] = digest
        return found

    def outdated(self, records: Sequence[Record]) -> set[str]:
        """The ids whose kept label the join does not hold, so that it is not for an event still to come."""
        tables = self._operator.tables
        return {
            id
            for id in self._outcomes.blocks.keys() & map(_ID, filter(_IS_EVENT, records))
            if not any(id in queue or id in queue.table for queue in (tables.early, tables.known))
        }

    def keep_regions(self, columns: dict[str, Column], events: Sequence[Record], outdated: set[str]) -> None:
        self._regions.keep([*map(self._key, events)], self._digests(events, of_events=True), _listed(columns))
        self._outcomes.forget(outdated)

    def keep_outcomes(self, columns: dict[str, Column], labels: Sequence[Record]) -> None:
        kept, ids, digests = self._outcomes, [*map(_ID, labels)], self._digests(labels, of_events=False)
        lists = _listed(columns)
        if "variant" in lists:  # a label's outcomes are kept together, though they may come apart
            found: dict[tuple[str, int], dict[str, Answer]] = {}
            for row, (id, digest) in enumerate(zip(ids, digests, strict=True)):
                earlier = kept.answers_of(id) if kept.digest_of(id) == digest else []
                own = found.pop((id, digest), None) or {each["variant"]: each for each in earlier}
                found[id, digest] = own | {lists["variant"][row]: answer_at(lists, row)}
            rows = [(*key, each) for key, own in found.items() for each in own.values()]
            ids, digests, answers = map(list, zip(*rows, strict=True))
            lists = _listed(as_columns(answers))
        kept.keep(ids, digests, lists)

    def keep_unanswered(self, records: Iterable[Record]) -> None:
        """Notes duplicate events, and labels that have judged nothing. An earlier answer stands."""
        first = []
        for record in records:
            if standing := self.of(record):
                kept, key = (self._regions, self._key) if record.is_event else (self._outcomes, _ID)
                digests = self._digests([record] * len(standing), of_events=record.is_event)
                kept.keep([key(record)] * len(standing), digests, _listed(as_columns(standing)))
            elif not record.is_event:
                first.append(record)
        self._outcomes.keep([*map(_ID, first)], self._digests(first, of_events=False), {})

    def of(self, record: Record) -> list[Answer]:
        """An event's region, or a label's outcomes, as far as they are kept."""
        if not record.is_event:
            return self._outcomes.answers_of(record.id)
        return self._regions.answers_of(self._key(record))[-1:] or self._waiting(record)

    def forget_oldest(self) -> None:
        labels = self._operator.config.labels
        for kept in (self._regions, self._outcomes):
            kept.trim(labels.latest_ids, inf if labels.max_settled else _MOST_BYTES)

    def _digests(self, records: Iterable[Record], *, of_events: bool) -> list[int]:
        return [*map(crc32, map(self._as_bytes, map(self._content if of_events else _LABEL, records)))]

    def _waiting(self, event: Record) -> list[Answer]:
        """The region of a prediction that still waits for its label, however old it is."""
        operator = self._operator
        pending = operator.lane(event.variant).tables.pending
        stored = pending.layout.unpack(pending.table.get_many([event.id]).values())
        if not (prediction := pending.get(event.id) or next(iter(stored), None)):
            return []
        served = Served.of(operator.kind, [replace(prediction, event=event, audit=True)])
        return [answer_at(_listed(operator.outputs.region_columns(served)), 0)]


def as_columns(answers: Sequence[Answer]) -> dict[str, Column]:
    names = dict.fromkeys(name for each in answers for name in each)
    return {name: [each.get(name) for each in answers] for name in names}


def as_json(answer: Answer) -> bytes:
    """As on a topic."""
    return msgspec.json.encode(answer | {"kept": msgspec.Raw(answer["kept"])} if "kept" in answer else answer)


def _listed(columns: Mapping[str, Column]) -> dict[str, list[Any]]:
    lists = {name: each if isinstance(each, list) else each.tolist() for name, each in columns.items()}
    for name in OPTIONAL.intersection(lists):
        lists[name] = [
            None if each is UNSET else bytes(each) if type(each) is msgspec.Raw else each
            for each in lists[name]
        ]
    return lists
