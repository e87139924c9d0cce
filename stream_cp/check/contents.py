"""What `stream-cp state` shows of stored state, as plain data. docs/changing.md describes each key."""

from array import array
from collections.abc import Iterable, Iterator
from math import isfinite
from typing import Any
from warnings import warn

import msgspec
import numpy as np

from stream_cp.check.stored import Stored
from stream_cp.conformal.scores.intervals import count_tails
from stream_cp.engine.changes import compatibility, resets
from stream_cp.engine.entries import time_of
from stream_cp.engine.finished import ENDS
from stream_cp.engine.lane import Ledger
from stream_cp.engine.operator import Operator
from stream_cp.engine.queues import Queue
from stream_cp.engine.thresholds import threshold_records
from stream_cp.formats.outputs import as_records, encode
from stream_cp.monitoring.partitions import brief, job_verdict
from stream_cp.monitoring.verdict import Verdict, in_brief, verdict

_ENDS = dict(zip(ENDS, ("labelled", "defaulted", "expired", "expired", "unaudited", "left_out"), strict=True))


def contents(partitions: Iterable[Stored], id: str | None) -> dict[str, Any]:
    """Describes the stored state, and what it holds for `id` if one is given.

    Keeps only figures of each partition, so that one at a time is in memory.
    """
    found: dict[str, Any] = {
        "settings": {},
        "pools": [],
        "partitions": [],
        **({} if id is None else {"id": []}),
    }
    ages = array("d")
    verdicts: dict[int, Verdict] = {}
    for number, operator, _, count in partitions:
        if (learner := operator.learner) and learner.unusable:
            warn(f"pools are left out, since the state holds a model that {learner.unusable}", stacklevel=1)
        stats = operator.stats()
        verdicts[number] = verdict(stats, live=count is not None, partitions=count or 1)
        found["settings"] |= _settings(operator)
        found["pools"] += _pools(operator, number)
        found["partitions"].append(
            {
                "partition": number,
                "events": stats.tally.sum("predictions"),
                "pending": stats.pending,
                "early_labels": stats.early_labels,
                "held_labels": sum(len(own.tables.held.table) for own in operator.parts()),
                "resets": [each.name for each in operator.ledger.resets],
                "resets_due": [each.name for each in resets.due(operator)],
            }
        )
        for own in operator.parts():
            ages.extend(_ages(own, operator))
            if id is not None:
                found["id"] += ({"partition": number, **each} for each in _of_id(own, operator, id))
    if len(verdicts) > 1:
        messages = {
            number: {code: text for code, _, text in own.findings} for number, own in verdicts.items()
        }
        briefs = {number: brief(own) for number, own in verdicts.items()}
        found |= in_brief(job_verdict(briefs, stats, messages))
    elif verdicts:
        found |= in_brief(*verdicts.values())
    for total in ("events", "pending", "early_labels", "held_labels"):
        found[total] = sum(each[total] for each in found["partitions"])
    for names in ("resets", "resets_due"):
        found[names] = [*dict.fromkeys(name for each in found["partitions"] for name in each[names])]
    quantiles = np.quantile(ages, [0, 0.5, 1]).tolist() if ages else [None] * 3
    return found | {"pending_ages": dict(zip(("newest", "median", "oldest"), quantiles, strict=True))}


def _settings(operator: Operator) -> dict[str, str]:
    """Those that the state was made under. Intervals do not store `sharpen`, so there the config tells."""
    settings = {**(operator.stored_under or {})}
    settings.pop(compatibility.FLAT, None)
    if settings and operator.config.calibration.sharpen and operator.kind.has_intervals:
        settings[compatibility.SHARPENED] = "true"
    return settings


def _pools(operator: Operator, partition: int) -> Iterator[dict[str, Any]]:
    """A record for each pool.

    A pool has no threshold with `sharpen`, or if the config would split its scores into other tails.
    """
    stored = operator.stored_under or compatibility.made_under(operator)
    is_sharpened = compatibility.SHARPENED in stored or operator.config.calibration.sharpen
    for record in threshold_records(operator, partition):
        scores = {record["score"], stored["score"]}
        is_signed = any(count_tails(score, "both") > 1 for score in scores)
        if is_signed and (len(scores) > 1 or record.get("side") != stored.get("side")):
            del record["threshold"], record["status"]
        elif is_sharpened:
            del record["threshold"]
        record.pop("side", None)
        yield record | {name: stored[name] for name in ("score", "side") if name in stored}


def _ages(own: Ledger, job: Operator) -> Iterator[float]:
    """The age of each waiting prediction, by the time of the partition's latest events.

    Where time counts events, each variant counts its own.
    """
    clock = job.tables.event_clock
    now = own.tables.events if not job.timed else clock.now() if isfinite(clock.now()) else max(clock.recent)
    return (max(now - time_of(entry), 0) for _, entry in own.tables.pending.table.entries() if entry)


def _of_id(own: Ledger, job: Operator, id: str) -> Iterator[dict[str, Any]]:
    tables, variant = own.tables, {} if own.variant is None else {"variant": own.variant}
    for each in _entry(tables.pending, id):
        yield {**variant, "state": "pending", "time": each.time, "region": _written(job, each.region)}
    for end in tables.finished.look_up([id]).values():
        yield {**variant, "state": _ENDS[end]}
    for queue, state in (
        (tables.early, "early_label"),
        (tables.held, "held_label"),
        (tables.known, "known_label"),
    ):
        for each in _entry(queue, id):
            yield {**variant, "state": state, "time": each.time, "label": each.record.label}
    for each in _entry(tables.revisable, id):
        region = _written(job, each.applied.region)
        yield {
            **variant,
            "state": "revisable",
            "time": each.time,
            "label": each.applied.label,
            "region": region,
        }


def _entry(queue: Queue[Any], id: str) -> list[Any]:
    """The id's entry, if it has one."""
    return queue.layout.unpack(queue.table.get_many([id]).values())


def _written(operator: Operator, region: Any) -> Any:
    return msgspec.json.decode(
        encode(as_records(operator.outputs.fields_of(operator.kind.columns([region])))[0])
    )
