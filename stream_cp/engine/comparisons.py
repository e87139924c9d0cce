"""Counts across variants: the totals of the whole job, and each variant's outcomes beside every other's.

Variants that score different events cannot be compared by their totals, so two are compared on the events
that both have judged, after the warm-up. The table `compared` has the outcomes of the latest ids, by variant.
"""

from collections.abc import Mapping
from itertools import islice
from math import inf
from typing import Any

import msgspec

from stream_cp.config.schema import Config
from stream_cp.counting.tables import Judged
from stream_cp.counting.tally import REVISED, Change, Key
from stream_cp.counting.totals import Sums, Totals
from stream_cp.engine.audit import auditor
from stream_cp.engine.entries import pack
from stream_cp.kinds.base import Kind
from stream_cp.state.store import Table

# Counted once for the whole job, by its router.
_COUNTED_ONCE = ("labels", "rejected")
# Labels that several variants count alike. The job's count is the largest of theirs.
_COUNTED_ALIKE = ("late_labels", "overdue_labels")
# Whether each variant's region covered the label, and its size.
Outcomes = dict[str, tuple[bool, int | float]]
_unpack = msgspec.msgpack.Decoder(Outcomes).decode


def combined(kind: Kind[Any], shared: Totals, by_variant: Mapping[str, Totals]) -> Totals:
    """The totals of the whole job."""
    totals = Totals(kind)
    totals.tally, totals.sums = shared.tally.copy(), Sums(shared.sums)
    for name, own in by_variant.items():
        score, scored = totals.interval_scores
        for key, count in own.tally.items():
            if key[0] in _COUNTED_ALIKE:
                totals.tally[key] = max(totals.tally[key], count)
            elif key[0] not in _COUNTED_ONCE:
                totals.tally[key] += count
            if of_variant := _as_outcome_of(name, key):
                totals.tally[of_variant] += count
        for key, amount in own.sums.items():
            totals.sums[key] += amount
        totals.total_size += own.total_size
        totals.expected_misses += own.expected_misses
        totals.interval_scores = score + own.interval_scores[0], scored + own.interval_scores[1]
    return totals


def compare(judged: Judged, sizes: list[float], table: Table, config: Config, totals: Totals) -> None:
    """Counts a batch's outcomes beside the earlier ones of their ids."""
    ids, most = [row.record.id for row in judged.rows], config.labels.latest_ids
    audit = auditor(config.labels.audit_fraction if judged.kind.defers else 1, config.calibration.seed)
    stored, new = table.get_many(ids), dict[str, Outcomes]()
    # Only these can be forgotten during the batch, so only for them must the table be up to date.
    at_risk = {*ids} if len(ids) >= most else {*islice(table.scan(), max(len(table) + len(ids) - most, 0))}
    for id, row, size, covered in zip(ids, judged.rows, sizes, judged.covered.tolist(), strict=True):
        if audit(id) is False:  # deferred, and labelled only for that
            continue
        if id in at_risk:
            stored |= _write(new, table, most)
            new.clear()
            stored[id] = table.get_many([id]).get(id, b"")
        earlier = new.get(id) or (_unpack(stored[id]) if stored.get(id) else {})
        variant = str(row.prediction.variant)
        if row.replaces and variant in earlier:
            was_covered, size = earlier.pop(variant)
            for other in earlier:
                _count(totals, variant, other, was_covered, "removed")
                _count(totals, variant, other, covered, "added")
        elif row.replaces or row.prediction.region.status == "warming_up":
            continue
        elif variant in earlier:  # the id was forgotten, and this is another event
            earlier = {}
        else:
            for other, (other_covered, other_size) in earlier.items():
                _count(totals, variant, other, covered)
                _count(totals, other, variant, other_covered)
                if max(size, other_size) < inf:
                    _add_size(totals, variant, other, size)
                    _add_size(totals, other, variant, other_size)
        earlier[variant] = covered, size
        new.pop(id, None)
        new[id] = earlier
    _write(new, table, most)


def _write(new: Mapping[str, Outcomes], table: Table, most: int) -> dict[str, bytes]:
    packed = dict(zip(new, map(pack, new.values()), strict=True))
    table.remove_many(packed)
    table.put_many(packed)
    table.trim(most)
    return packed


def _count(totals: Totals, variant: str, other: str, covered: bool, change: Change = None) -> None:
    totals.tally.add(("compared_outcomes", variant, other, "covered" if covered else "missed"), 1, change)


def _add_size(totals: Totals, variant: str, other: str, size: float) -> None:
    totals.tally["compared_bounded", variant, other] += 1
    totals.sums["compared_size", variant, other] += size


def _as_outcome_of(variant: str, key: Key) -> Key | None:
    """The key under which the whole job counts one variant's warm outcomes."""
    if key[0] not in ("outcomes", f"{REVISED}outcomes") or key[1] in ("warming_up", "deferred"):
        return None
    return key[0].replace("outcomes", "variant_outcomes"), variant, *key[2:]
