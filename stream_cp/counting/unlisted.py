"""Counts the classes that a set holds without listing them, as when a model gives only its likeliest few.

A set that `includes_unknown` holds every class there is. No one says how many those are, so they count as
the distinct classes among the labels so far, less those that the prediction lists.
"""

from collections.abc import Iterable
from itertools import filterfalse, islice
from typing import Any

import numpy as np

from stream_cp.conformal.columns import Array, Columns
from stream_cp.kinds.classifiers import MAX_CLASSES


class KnownClasses(dict[str, None]):
    """The classes that have been a label, in order."""

    def add(self, names: Iterable[str]) -> None:
        self.update(dict.fromkeys(islice(filterfalse(self.__contains__, names), MAX_CLASSES - len(self))))

    def unlisted(self, regions: Columns[Any], labels: Array, labels_before: Array) -> Array:
        """Their number in each set. It came after so many of these `labels`, which are not added yet."""
        counts = np.zeros(len(regions), int)
        if len(rows := np.flatnonzero(regions["includes_unknown"])):
            firsts = {str(label): at for at, label in reversed([*enumerate(labels.tolist())])}
            new = np.sort([at for name, at in firsts.items() if name not in self])
            known = np.minimum(len(self) + new.searchsorted(labels_before[rows]), MAX_CLASSES)
            counts[rows] = np.maximum(known - [*map(len, regions["prediction"][rows])], 0)
        return counts
