"""How much of the standard work a run does."""

from typing import NamedTuple

CLIENTS = ("kafka-python", "confluent")


class Effort(NamedTuple):
    scale: float = 1.0
    repeats: int | None = None
    clients: tuple[str, ...] = CLIENTS

    def events(self, standard):
        return max(round(standard * self.scale), 1)

    def rounds(self, standard):
        return range(self.repeats or standard)
