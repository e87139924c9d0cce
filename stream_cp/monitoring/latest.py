"""The latest intervals that have met their labels, for the report's picture of them."""

from typing import Any

import numpy as np

from stream_cp.conformal.columns import Array
from stream_cp.counting.tables import Judged

MOST = 200
_OF_REGIONS = ("prediction", "lower", "upper")


class LatestIntervals:
    """It follows one `group`, that of the first label, since the series of several make no picture."""

    def __init__(self) -> None:
        self.group: str | None = None
        self._rows: dict[str, tuple[Any, ...]] = {}  # by id, so that a correction replaces its label

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, judged: Judged) -> None:
        groups = judged.regions["group"]
        if not self._rows:
            self.group = groups[0]
        at = np.flatnonzero(groups == self.group)[-MOST:]
        columns = [judged.predictions["time"], judged.labels, judged.covered]
        columns += [judged.regions[name] for name in _OF_REGIONS]
        ids = [row.record.id for row in judged.rows.rows(at)]
        self._rows.update(zip(ids, zip(*(each[at].tolist() for each in columns), strict=True), strict=True))
        if len(self._rows) > MOST:
            self._rows = dict([*self._rows.items()][-MOST:])

    def table(self) -> dict[str, Array]:
        """Their columns, in the order of their events."""
        columns = zip(*sorted(self._rows.values(), key=lambda row: row[0]), strict=True)
        return dict(zip(("time", "label", "covered", *_OF_REGIONS), map(np.array, columns), strict=True))
