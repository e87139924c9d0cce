"""The latest records of a stream, as bytes that NumPy reads in one call."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Recent:
    """The latest `limit` records of one type. `append` takes the bytes of one or more."""

    def __init__(self, dtype: Any, limit: int) -> None:
        self._dtype = np.dtype(dtype)
        self._limit = limit * self._dtype.itemsize
        self._bytes = bytearray()
        # How many of the bytes the last delta has had, or None if they have been cleared since.
        self._saved: int | None = 0

    def append(self, records: bytes) -> None:
        self._bytes += records
        if (excess := len(self._bytes) - self._limit) > 0:
            del self._bytes[:excess]
            self._saved = self._saved and max(self._saved - excess, 0)

    def to_array(self) -> NDArray[Any]:
        return np.frombuffer(bytes(self._bytes), self._dtype)

    def clear(self) -> None:
        self._bytes, self._saved = bytearray(), None

    def save(self, *, whole: bool) -> tuple[bool, bytes]:
        """Whether the records replace those of earlier saves, and the records."""
        if whole:
            return True, bytes(self._bytes)
        start, self._saved = self._saved, len(self._bytes)
        return start is None, bytes(self._bytes[start:])

    def restore(self, replaces: bool, records: bytes) -> None:
        if replaces:
            self.clear()
        self.append(records)
        self._saved = len(self._bytes)
