"""Replaces the score of a wrong label by that of the right one, in the pools that took it.

Within one pool the new score takes the old one's place, so the pool is as if the label had been right from
the start. With `by_label` it moves to another class's pool, which takes it as it would a new label's.
The evidence for "on_drift", and a pool that adapts, exchange the wrong outcome for the right one.
"""

from collections.abc import Hashable
from typing import Any

from stream_cp.conformal.machines.base import ConfidenceMachine, Region
from stream_cp.conformal.pools.retention import Growing
from stream_cp.conformal.pools.stratum import Stratum
from stream_cp.conformal.storage import Saved, key_of, name_of

# Where a score went: a pool's group, and how many labels that pool had seen with this one.
Place = tuple[Any, int]
# A pool's name, the label's number there, its old score, and its new one if it stays in that pool.
_Edit = tuple[str, int, float, float | None]


class Corrections:
    """Corrects one machine's pools. Its saves go with the machine's, and are restored after them."""

    def __init__(self, machine: ConfidenceMachine[Any]) -> None:
        self._machine, self._strata = machine, machine._strata
        # Since the last `save_changes`: the pools that were offered a score, and the edits. None before that.
        self._journal: tuple[dict[tuple[Hashable, Hashable], None], list[_Edit]] | None = None

    def places(self, region: Region, label: Any) -> list[Place]:
        """Where this label's score will go. Call it just before the score is added."""
        if not (region._pooled and self._machine.edits_scores):
            return []
        strata, pooled_by, places = self._strata, self._pooled_by(label), []
        for group in map(strata.pooled_as, strata.receivers(region.group)):
            stratum = strata.find(group, pooled_by)
            if self._journal:
                self._journal[0][group, pooled_by] = None
            if stratum is None:
                places.append((group, 1))
            elif not (type(stratum.kept) is Growing and stratum.pool.size >= stratum.appends_until):
                places.append((group, stratum.seen + 1))
        return places

    def correct(
        self,
        region: Region,
        wrong: Any,
        old_score: float,
        places: list[Place],
        right: Any,
        *,
        may_move: bool = True,
    ) -> tuple[float, list[Place]]:
        """Gives the new score, and where it is. If scoring raises, nothing has changed.

        Unless it `may_move`, a score that leaves its class's pool joins no other.
        """
        if not region._pooled:
            return old_score, []
        score = self._machine.score(region, right)
        stays = not self._machine.edits_scores or self._pooled_by(wrong) == self._pooled_by(right)
        self._machine.correct_outcome(region, wrong, right)
        for group, number in places:
            stratum, new = self._strata.find(group, self._pooled_by(wrong)), score if stays else None
            if not (stratum and self._edit(stratum, number, old_score, new)):
                continue
            if self._journal:
                self._journal[1].append((name_of(stratum.key), number, old_score, new))
            if stratum.shortfalls:
                self._strata.note(stratum)
                if stratum.falls_short_after_correction(old_score, new):
                    self._strata.adapt_on_evidence(stratum)
        if stays or not may_move:
            return score, places if stays else []
        places = self.places(region, right)
        self._strata.add(region.group, right, score)
        return score, places

    def save(self) -> Saved:
        return Saved({}, {"seen": {name_of(stratum.key): stratum.seen for stratum in self._strata}})

    def save_changes(self) -> Saved:
        (keys, edits), self._journal = self._journal or ({}, []), ({}, [])
        offered = filter(None, (self._strata.find(*key) for key in keys))
        return Saved({}, {"seen": {name_of(each.key): each.seen for each in offered}, "edits": edits})

    def restore(self, saved: Saved) -> None:
        """Loads a snapshot or a delta.

        A delta's edits are made after all of its scores were added, which comes to the same.
        """
        for name, seen in saved.notes.get("seen", {}).items():
            self._strata.open(key_of(name)).seen = seen
        for name, *edit in saved.notes.get("edits", ()):
            self._edit(self._strata.open(key_of(name)), *edit)

    def _edit(self, stratum: Stratum, number: int, old: float, new: float | None) -> bool:
        if not stratum.kept.replace(stratum.seen - number, old, new):
            return False
        if stratum.recent and number > stratum.since:
            stratum.recent.replace(stratum.seen - number, old, new)
        self._strata.size -= new is None
        stratum.stands_until = 0
        return True

    def _pooled_by(self, label: Any) -> Any:
        return label if self._machine.by_label else None
