"""Compares today's results with a recording: outputs, alarms and counters."""

from collections import Counter

from stream_cp.config.loading import load
from stream_cp.engine.operator import Operator
from tests.engine.driver import messages


def in_batches(settings, records, size):
    """An operator that has served the records, and the results of each batch."""
    operator, given = Operator(load(None, settings), timed=True), messages(records)
    return operator, [operator.process(given[at : at + size]) for at in range(0, len(given), size)]


def comparable(results):
    """Without any digests of tables, and the letters and causes of late labels, which the releases lacked."""
    parts = {
        name: [record for record in records if not _is_late_label(record)]
        for name, records in results.items()
        if name != "tables"
    }
    for name in (name for name in parts if name.startswith("summary")):  # their grades went by other rules
        parts[name] = [{key: each[key] for key in each.keys() - {"verdict"}} for each in parts[name]]
    if "counters" in parts:
        counters = Counter()
        for key, count in parts["counters"][0].items():
            counters["late_labels" if key.startswith("late_labels") else key] += count
        parts["counters"] = [dict(counters)]
    return parts


def assert_as_recorded(found, expected):
    for part, records in expected.items():
        for index, (old, new) in enumerate(zip(records, found[part], strict=True)):
            assert _like(old, new) == old, f"{part}, number {index}"


def _is_late_label(record):
    return isinstance(record, dict) and record.get("dead-letters", record).get("reason") == "late_label"


def _like(old, new):
    """`new`, without the fields that `old` lacks."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: _like(old[name], new[name]) for name in old if name in new}
    return new
