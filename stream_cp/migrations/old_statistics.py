"""Brings a snapshot of a stream's statistics that has no recent labels up to today's layout."""

from typing import Any

import numpy as np

from stream_cp.counting.counts import FIELDS
from stream_cp.counting.recorder import packed, unpacked
from stream_cp.counting.rows import GROUP


def upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    if "labelled_times" not in saved:
        return saved
    times, (labels, trials, failures) = unpacked(saved["labelled_times"]), unpacked(saved["delays"]["counts"])
    none, expected = np.zeros(len(times), bool), np.ceil(1e6 * trials * failures.sum() / max(trials.sum(), 1))
    recent = {
        "times": times,
        "delays": none.astype("f4"),
        "trials": none,
        "failures": none,
        "values": np.empty(0, "f4"),
    }
    return saved | {
        "recent": {name: packed(array) for name, array in recent.items()},
        "delays": {
            "counts": packed(np.array([labels, trials, failures, expected])),
            "times": packed(np.array([np.where(labels, -np.inf, np.inf), np.full(len(labels), -1e300)])),
        },
        "by_magnitude": saved["by_magnitude"] | {"counts": _widened(saved["by_magnitude"]["counts"], 0)},
        # NaN marks the cohorts whose predictions are not known.
        "by_name": {
            path: [names, _widened(counts, np.nan if path == GROUP else 0)]
            for path, (names, counts) in saved["by_name"].items()
        },
    }


def _widened(stored: Any, value: float) -> Any:
    counts = unpacked(stored)
    return packed(np.pad(counts, [(0, 0), (0, 0), (0, FIELDS - counts.shape[2])], constant_values=value))
