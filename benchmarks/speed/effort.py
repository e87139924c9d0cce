"""How much of the standard work a run does."""

from typing import NamedTuple


class Effort(NamedTuple):
    scale: float = 1.0
    repeats: int | None = None

    def events(self, standard):
        return max(round(standard * self.scale), 1)

    def rounds(self, standard):
        return range(self.repeats or standard)
