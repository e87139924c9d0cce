"""A calibrator's pools, one for each group and label that it keeps apart, and which of them serves an event.

Each pool is a confidence machine of its own, so the guarantee holds within each (Mondrian prediction: Vovk,
Gammerman and Shafer, Algorithmic Learning in a Random World, chapter 4). The pool of group None is the shared
one. It takes events without a group, groups beyond the cap and, with `fallback`, a copy of every other score.

Only a label makes a pool. Predicting changes nothing that is stored.
"""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from math import inf
from typing import Any, Literal

from stream_cp.conformal import rule
from stream_cp.conformal.options import Plan
from stream_cp.conformal.pool import Mirror, Scores
from stream_cp.conformal.storage import IN_ORDER, MONITORED, Key, Saved, key_of, name_of, no_scores

Status = Literal["warming_up", "fallback", "calibrated"]

# For each group. A class beyond these gets no pool, and so is never ruled out.
MAX_LABELS = 10_000

_NO_POOLS: dict[Hashable, "Stratum"] = {}


class Stratum:
    def __init__(self, key: Key, plan: Plan) -> None:
        self.key = key
        self.level = plan.level_of(key[1])
        self.kept = plan.retention()
        self.pool = self.kept.pool
        views = (self.pool, Mirror(self.pool))
        self.tuners = [plan.tuner(view, self.level) for view in views[: plan.tails]]
        self.seen = 0
        # A steady threshold stands until a higher score comes or the pool reaches this size. Nine labels in
        # ten, at 95%, do neither.
        self.bound, self.stands_until = inf, 0

    def is_warm(self, one_off: rule.Level | None) -> bool:
        return self.pool.size >= (one_off or self.level).scores_needed


class Strata:
    def __init__(self, plan: Plan, max_groups: int, fallback: bool) -> None:
        self._plan = plan
        self._max_groups = max_groups
        self._fallback = fallback
        self._groups: dict[Hashable, dict[Hashable, Stratum]] = {None: {}}
        self._blank = Stratum((None, None), plan)
        self._journal: dict[Stratum, array[float]] | None = None

    def __iter__(self) -> Iterator[Stratum]:
        for strata in self._groups.values():
            yield from strata.values()

    def home(self, group: Hashable) -> Hashable:
        """The group whose pools take this one's scores: itself, or None once the cap is reached."""
        return group if group in self._groups or len(self._groups) <= self._max_groups else None

    def find(self, group: Hashable, label: Hashable) -> Stratum | None:
        return (self._groups.get(group) or self.labels(group)).get(label)

    def labels(self, group: Hashable) -> Mapping[Hashable, Stratum]:
        return self._groups.get(self.home(group), _NO_POOLS)

    def warm(self) -> set[Key]:
        return {stratum.key for stratum in self if stratum.is_warm(None)}

    def serving(self, group: Hashable, label: Hashable, one_off: rule.Level | None) -> tuple[Stratum, Status]:
        own = self._groups.get(group, _NO_POOLS).get(label, self._blank)
        if own.is_warm(one_off):
            return own, "calibrated"
        shared, homeless = self._groups[None].get(label, self._blank), self.home(group) is None
        if (self._fallback or homeless) and shared.is_warm(one_off):
            return shared, "fallback"
        return shared if homeless else own, "warming_up"

    def threshold(
        self, group: Hashable, label: Hashable, one_off: rule.Level | None, tau: float, tail: int = 0
    ) -> tuple[float, bool, Status, int, int]:
        """The rule's threshold and whether it is admitted, the status, the pool's size, and a mark.

        The mark is for `feed_back`: how many scores the pool had seen, with bits inverted for a fallback.
        """
        try:
            own = self._groups[group][label]
        except KeyError:
            own = self._blank
        if (size := own.pool.size) < own.stands_until and not one_off:
            return own.bound, True, "calibrated", size, own.seen
        stratum, status = self.serving(group, label, one_off)
        if status == "warming_up":
            bound, admitted = inf, True
        elif one_off:
            pool = stratum.tuners[tail].pool
            bound, admitted = rule.threshold(pool, one_off.for_pool(pool.size), tau)
        else:
            bound, admitted = stratum.tuners[tail].threshold(tau)
            if self._plan.steady:
                stratum.bound, stratum.stands_until = bound, rule.next_step(stratum.level, stratum.pool.size)
        mark = ~stratum.seen if status == "fallback" else stratum.seen
        return bound, admitted, status, stratum.pool.size, mark

    def feed_back(self, group: Hashable, label: Hashable, mark: int, misses: Iterable[bool]) -> None:
        """Tell the pool that set a region how each of its tails fared."""
        group, seen = (None, ~mark) if mark < 0 else (group, mark)
        stratum = self.find(group, label)
        if stratum is None:
            return
        for tuner, missed in zip(stratum.tuners, misses, strict=True):
            if seen >= stratum.level.scores_needed and stratum.is_warm(None):
                tuner.learn(missed)
            tuner.note_delay(max(stratum.seen - seen, 0), missed)
        self._note(stratum, ())

    def add(self, group: Hashable, label: Hashable, score: float) -> None:
        try:
            stratum = self._groups[group][label]
        except KeyError:
            if (admitted := self._admit(group, label)) is None:
                return
            stratum = admitted
        kept = stratum.kept
        if taken := kept.pool.size < kept.frozen_at:
            kept.add(score)
        stratum.seen += 1
        if score > stratum.bound:
            stratum.stands_until = 0
        if self._journal is not None:
            self._journal[stratum].extend((score,) * taken)
        if self._fallback and stratum.key[0] is not None:
            self.add(None, label, score)

    def extend(self, examples: Iterable[tuple[Key, float]]) -> None:
        """As `add` for each in turn, but with one sort for each pool."""
        batches: dict[Stratum | None, array[float]] = {}
        for (group, label), score in examples:
            homes = (group, None) if self._fallback and self.home(group) is not None else (group,)
            for home in homes:
                batches.setdefault(self._admit(home, label), array("d")).append(score)
        for stratum, scores in batches.items():
            if stratum:
                self._note(stratum, stratum.kept.extend(scores))
                stratum.seen += len(scores)
                stratum.stands_until = 0

    def save(self) -> Saved:
        return self._saved({stratum: stratum.kept.save() for stratum in self})

    def save_changes(self) -> Saved:
        journal, self._journal = self._journal, defaultdict(no_scores)
        return self._saved(journal or {})

    def restore(self, saved: Saved) -> None:
        for name, scores in saved.scores.items():
            if len(scores) and not name.startswith(MONITORED):
                stratum = self._open(key_of(name.removeprefix(IN_ORDER)))
                stratum.kept.restore(scores, in_order=name.startswith(IN_ORDER))
                stratum.seen += len(scores)
                stratum.stands_until = 0
        # Filed under the kind of adaptation, so that another kind starts afresh.
        for name, (seen, *states) in saved.notes.get(self._plan.adapt, {}).items():
            stratum = self._open(key_of(name))
            stratum.seen = seen
            for tuner, state in zip(stratum.tuners, states, strict=True):
                tuner.restore(state)

    def _admit(self, group: Hashable, label: Hashable) -> Stratum | None:
        labels = self.labels(group)
        return self._open((self.home(group), label)) if label in labels or len(labels) < MAX_LABELS else None

    def _open(self, key: Key) -> Stratum:
        strata = self._groups.setdefault(key[0], {})
        if key[1] not in strata:
            strata[key[1]] = Stratum(key, self._plan)
        return strata[key[1]]

    def _note(self, stratum: Stratum, scores: Scores) -> None:
        if self._journal is not None:
            self._journal[stratum].extend(scores)

    def _saved(self, scores: Mapping[Stratum, Scores]) -> Saved:
        notes: dict[str, Any] = {}
        if self._plan.adapt != "off":
            notes[self._plan.adapt] = {
                name_of(stratum.key): [stratum.seen, *(tuner.save() for tuner in stratum.tuners)]
                for stratum in scores
            }
        bulk = {each.kept.prefix + name_of(each.key): some for each, some in scores.items() if len(some)}
        return Saved(bulk, notes)
