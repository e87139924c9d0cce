"""A batch's events and labels as compact rows, which is how they are counted and how a delta stores them."""

from collections.abc import Hashable, Mapping, Sequence
from struct import pack
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Rows = NDArray[np.void]

# Stored state holds rows as bytes, so these two layouts must not change.
EVENT = np.dtype(
    [
        ("time", "<f8"),
        # The prediction's magnitude, and its likeliest class as a number. `Kind.profile` describes them.
        ("magnitude", "<f8"),
        ("category", "<f4"),
        ("size", "<f4"),
        ("warm", "?"),
        ("unbounded", "?"),
        ("full", "?"),
        # False for an event outside the audit sample.
        ("awaits_label", "?"),
    ]
)
LABEL = np.dtype(
    [
        # The time and the magnitude of the label's event.
        ("time", "<f8"),
        ("magnitude", "<f8"),
        # How many of the batch's events came before this label.
        ("position", "<i4"),
        ("delay", "<f4"),
        # The error rate that the region promised.
        ("target", "<f4"),
        ("warm", "?"),
        ("fallback", "?"),
        ("covered", "?"),
        # Whether it repeats the label before it, in a run of identical records.
        ("repeat", "?"),
        # Whether the prediction gave the label's class no probability, and whether it gave it the most.
        ("unpredicted", "?"),
        ("likeliest", "?"),
        ("past_group_limit", "?"),
        # Whether it set off a monitor.
        ("drift_alarm", "?"),
        ("error_alarm", "?"),
    ]
)

# The names of the breakdowns that are not in `monitor.slices`.
GROUP, CLASS, DECIDED = "@group", "@class", "@decided"


class Names(Struct, frozen=True, array_like=True):
    """The slice of each row: the distinct names in order of appearance, and each row's index as a uint32."""

    distinct: list[str]
    indices: bytes

    @classmethod
    def of(cls, values: Sequence[Hashable]) -> "Names":
        index = {value: number for number, value in enumerate(dict.fromkeys(values))}
        return cls([*map(str, index)], pack(f"<{len(values)}I", *map(index.__getitem__, values)))


class Revised(Struct, frozen=True, array_like=True):
    """Rows of LABEL to take back, and then as many that replace them, with the slice of each."""

    labels: bytes
    slices: dict[str, Names]
    # For each row, how many events had come when its first label was judged. That decided its cohort.
    events_before: list[int]


class Batch(Struct, frozen=True, array_like=True, omit_defaults=True):
    """Rows of EVENT and of LABEL as bytes, and for each breakdown the slice that each row belongs to."""

    events: bytes
    labels: bytes
    event_slices: dict[str, Names]
    label_slices: dict[str, Names]
    # Some classes that the last prediction named, as examples for messages. None if they are as before.
    classes: list[str] | None
    revised: Revised | None = None
    # Each label as a float32, where labels are numbers.
    values: bytes = b""


def as_rows(layout: np.dtype[np.void], count: int, columns: Mapping[str, Any]) -> Rows:
    """So many rows of EVENT or LABEL. A column may be one value for all, and one that is left out is 0."""
    rows = np.zeros(count, layout)
    with np.errstate(over="ignore"):  # a size beyond float32 counts as infinite
        for name, column in columns.items():
            rows[name] = column
    return rows
