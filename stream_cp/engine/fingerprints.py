"""Remembers very many finished ids in eight bytes each: a hash of 61 bits, and how the id finished.

Among 30 million, a new id is taken for an old one with a chance of about one in 77 billion. The ids lie in
sorted runs, each from one stretch of time. Short runs are merged, so that few are searched, and the oldest is
forgotten whole.
"""

from collections.abc import Collection, Iterable, Sequence
from hashlib import shake_128
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.kinds.values import MAX_TEXT_LENGTH

BYTES_EACH = 8
# Stored state holds fingerprints, so neither these weights nor the layout may change.
_WORD = np.dtype("<u8")
_WEIGHTS = np.frombuffer(shake_128(b"stream-cp ids").digest(8 * MAX_TEXT_LENGTH), _WORD)
_CODE = np.uint64(7)
# A run holds at most one in so many of the ids, or too many would be kept too long, or forgotten at once.
_FEWEST_RUNS, _MOST_RUNS = 4, 32
# On a slow stream, a repeat or a late label may come long after `labels.wait`, and cost little to recognise.
_ALWAYS_KEPT = 80_000

Words = NDArray[np.uint64]
# A run as it is stored: its time, and its bytes.
Stored = tuple[float, bytes]


class Run(NamedTuple):
    """Fingerprints in ascending order, of ids that had finished by that time."""

    time: float
    words: Words

    @classmethod
    def of(cls, time: float, ids: Collection[str], codes: Sequence[int]) -> "Run":
        return cls(time, np.sort(_hashes(ids) | np.array(codes, _WORD)))

    @classmethod
    def restored(cls, stored: Stored) -> "Run":
        return cls(stored[0], np.frombuffer(stored[1], _WORD))

    def saved(self) -> Stored:
        return self.time, self.words.tobytes()


class Fingerprints:
    """The runs, oldest first."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self.runs = [*runs]

    def __len__(self) -> int:
        return sum(len(run.words) for run in self.runs)

    def find(self, ids: Sequence[str]) -> dict[str, int]:
        """The code of each of these ids that is remembered. A later run's stands."""
        if not (self.runs and ids):
            return {}
        hashes = _hashes(ids)
        order = hashes.argsort()  # a search is much quicker in order
        hashes, found = hashes[order], {}
        for _, words in self.runs:
            codes = words.take(words.searchsorted(hashes), mode="clip") ^ hashes
            for at in (codes <= _CODE).nonzero()[0].tolist():
                found[ids[order[at]]] = int(codes[at])
        return found

    def outdated(self, time: float) -> int:
        """How many of the first runs are from before that time. The latest ids never are, however old."""
        left = len(self)
        for index, run in enumerate(self.runs):
            if run.time >= time or left <= _ALWAYS_KEPT:
                return index
            left -= len(run.words)
        return len(self.runs)

    def add(self, run: Run, wait: float, most: int) -> int:
        """Also forgets the ids that are older than `wait`, and then any over `most`. Returns the latter."""
        runs = self.runs = [*self.runs, run]
        del runs[: self.outdated(run.time - wait)]
        longest = len(self) // _FEWEST_RUNS
        while len(runs) > 1 and len(runs[-2].words) <= len(runs[-1].words) <= longest // 2:
            if runs[-2].time < run.time - wait and len(runs) < _MOST_RUNS:  # it would seem younger than it is
                break
            runs[-2:] = [merged(runs[-2:])]
        before = len(self)
        while len(runs) > 1 and len(self) > most:
            del runs[0]
        return before - len(self)


def merged(runs: Sequence[Run]) -> Run:
    words = np.concatenate([run.words for run in runs])
    words.sort(kind="stable")  # which merges sorted runs in linear time
    return Run(max(run.time for run in runs), words[np.append(True, words[1:] != words[:-1])])


def _hashes(ids: Collection[str]) -> Words:
    """Multilinear hashing (Lemire and Kaser, 2014), without the bits of the code. No id is empty."""
    characters = np.frombuffer("".join(ids).encode("utf-32-le"), "<u4") + np.uint64(1)
    if len(distinct := {*map(len, ids)}) == 1:
        length = distinct.pop()
        return np.asarray(characters.reshape(-1, length) @ _WEIGHTS[:length] & ~_CODE)
    lengths = np.fromiter(map(len, ids), np.intp, len(ids))
    starts = lengths.cumsum() - lengths
    characters *= _WEIGHTS[np.arange(len(characters)) - starts.repeat(lengths)]
    return np.asarray(np.add.reduceat(characters, starts) & ~_CODE)
