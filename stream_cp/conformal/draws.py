"""Seeded uniform draws whose whole state is a count."""

from functools import lru_cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

_PAGE = 256


class Draws:
    """One stream of draws from (0, 1]. Streams with different purposes are unrelated, even under one seed.

    The generator is SplitMix64 (Steele, Lea and Flood, 2014): draw number i is a function of i alone, so a
    restored stream goes on exactly where it stopped, in every version of Python and numpy.
    """

    def __init__(self, seed: int, purpose: str) -> None:
        self._origin = int.from_bytes(blake2b(f"{purpose} {seed}".encode(), digest_size=8).digest())
        self.count = 0

    def draw(self) -> float:
        count = self.count
        self.count += 1
        return _page(self._origin, count // _PAGE)[count % _PAGE]

    def sample(self, population: int, count: int) -> NDArray[np.intp]:
        """Up to `count` distinct indices below `population`, in random order."""
        order = np.argsort(_uniforms(self._origin, self.count, population), kind="stable")
        self.count += population
        return order[:count]


@lru_cache(maxsize=256)
def _page(origin: int, number: int) -> list[float]:
    """numpy makes many draws for the price of a few."""
    draws: list[float] = _uniforms(origin, number * _PAGE, _PAGE).tolist()
    return draws


def _uniforms(origin: int, after: int, count: int) -> NDArray[np.float64]:
    numbers = np.arange(after + 1, after + count + 1, dtype=np.uint64)
    bits = np.uint64(origin) + numbers * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(((bits ^ bits >> 31) >> 11) + 1, np.float64) / 2**53
