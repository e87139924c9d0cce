"""A confidence machine's pools, one for each group and label kept apart, and which one serves an event.

Each pool is calibrated on its own, so the guarantee holds within each (Mondrian prediction: Vovk,
Gammerman and Shafer, Algorithmic Learning in a Random World, chapter 4). The pool of group None is the shared
one. It takes events without a group, groups beyond the cap and, with `fallback`, a copy of every other score.

Only a label makes a pool. Predicting changes nothing that is stored.
"""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from math import inf
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from stream_cp.conformal import rule
from stream_cp.conformal.pool import Mirror, Scores
from stream_cp.conformal.pool_settings import PoolSettings
from stream_cp.conformal.retention import Window
from stream_cp.conformal.storage import IN_ORDER, MONITORED, Key, Saved, key_of, name_of, no_scores

Status = Literal["warming_up", "fallback", "calibrated"]

# For each group. A class beyond these gets no pool, and so is never ruled out.
MAX_LABELS = 10_000

_NO_POOLS: dict[Hashable, "Stratum"] = {}


class Stratum:
    """One pool of scores, with its level and a controller for each tail. `seen` counts all its labels."""

    def __init__(self, key: Key, settings: PoolSettings) -> None:
        self.key = key
        self.level = settings.level_of(key[1])
        self.kept = settings.retention()
        self.pool = self.kept.pool
        # Below this size, a score is simply added to the pool: no window or freeze has a say.
        self.appends_until = self.kept.appends_until
        # The upper tail reads the pool, and the lower tail reads it with every score negated.
        views = (self.pool, Mirror(self.pool))
        self.controllers = [settings.controller(view, self.level) for view in views[: settings.tails]]
        self.seen = 0
        # The cached threshold. It holds until a higher score comes or the pool's size reaches `stands_until`.
        # At a level of 95%, about one label in ten invalidates it.
        self.bound, self.stands_until = inf, 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, "controllers" if name == "tuners" else name, value)
        self.appends_until = self.kept.appends_until

    def renew_threshold(self) -> bool:
        """Caches the threshold and returns True, if the pool is warm. The settings must allow caching."""
        size = self.pool.size
        if size < self.level.scores_needed:
            return False
        rank, self.stands_until = rule.rank_and_next_step(self.level, size)
        self.bound = self.pool[rank]
        return True

    def is_warm(self, override: rule.Level | None) -> bool:
        """Whether the pool has enough scores to rule a label out, at `override` or its own level."""
        return self.pool.size >= (override or self.level).scores_needed


class Strata:
    """All pools of one confidence machine, by group and label. `size` is the number of scores that they hold.

    An `override` is a level that one prediction asked for in place of the pool's own.
    """

    def __init__(self, settings: PoolSettings, max_groups: int, fallback: bool) -> None:
        self._settings = settings
        self._max_groups = max_groups
        self._fallback = fallback
        self._groups: dict[Hashable, dict[Hashable, Stratum]] = {None: {}}
        self._empty = Stratum((None, None), settings)  # stands in for a pool that has had no label
        self.size = 0
        # Each group's pool, if a group has just one and its threshold can be cached. Otherwise empty.
        self.cached: dict[Hashable, Stratum] = {}
        # The scores added since the last `save_changes`. None until its first call.
        self._journal: dict[Stratum, array[float]] | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        old_names = {"_plan": "_settings", "_blank": "_empty"}
        for name, value in state.items():
            setattr(self, old_names.get(name, name), value)
        self.size = sum(stratum.pool.size for stratum in self)
        self.cached = {stratum.key[0]: stratum for stratum in self if self._is_cached(stratum.key)}

    def __iter__(self) -> Iterator[Stratum]:
        for strata in self._groups.values():
            yield from strata.values()

    @property
    def limit(self) -> tuple[str, int]:
        """The option that limits each pool's size, and its value."""
        return self._empty.kept.limit

    def pooled_as(self, group: Hashable) -> Hashable:
        """The group whose pools take this one's scores: itself, or None once the cap is reached."""
        return group if group in self._groups or len(self._groups) <= self._max_groups else None

    def find(self, group: Hashable, label: Hashable) -> Stratum | None:
        return (self._groups.get(group) or self.labels(group)).get(label)

    def labels(self, group: Hashable) -> Mapping[Hashable, Stratum]:
        return self._groups.get(self.pooled_as(group), _NO_POOLS)

    def has_room(self, groups: Iterable[Hashable], labels: int) -> bool:
        """Whether each of these groups could take so many new classes within `MAX_LABELS`."""
        return all(len(self.labels(group)) + labels <= MAX_LABELS for group in groups)

    def is_warm(self, key: Key) -> bool:
        return self._groups.get(key[0], _NO_POOLS).get(key[1], self._empty).is_warm(None)

    def serving(
        self, group: Hashable, label: Hashable, override: rule.Level | None
    ) -> tuple[Stratum, Status]:
        """The pool that decides for this group and label, and the status that its region gets."""
        own = self._groups.get(group, _NO_POOLS).get(label, self._empty)
        if own.is_warm(override):
            return own, "calibrated"
        shared, over_cap = self._groups[None].get(label, self._empty), self.pooled_as(group) is None
        if (self._fallback or over_cap) and shared.is_warm(override):
            return shared, "fallback"
        return shared if over_cap else own, "warming_up"

    def threshold(
        self, group: Hashable, label: Hashable, override: rule.Level | None, tau: float, tail: int = 0
    ) -> tuple[float, bool, Status, int, int]:
        """The threshold, whether a score equal to it is inside, the status, the pool's size, and a mark.

        The mark is the number of labels that the pool has seen. A region keeps it, so that `feed_back` can
        work out its label's delay. Its bits are inverted if the shared pool stood in for the group's own.
        """
        try:
            own = self._groups[group][label]
        except KeyError:
            own = self._empty
        if override is None and (
            own.pool.size < own.stands_until or (self._settings.caches_threshold and own.renew_threshold())
        ):
            return own.bound, True, "calibrated", own.pool.size, own.seen
        stratum, status = self.serving(group, label, override)
        if status == "warming_up":
            bound, admitted = inf, True
        elif override:
            pool = stratum.controllers[tail].pool
            bound, admitted = rule.threshold(pool, override.for_pool(pool.size), tau)
        else:
            bound, admitted = stratum.controllers[tail].threshold(tau)
        mark = ~stratum.seen if status == "fallback" else stratum.seen
        return bound, admitted, status, stratum.pool.size, mark

    def feed_back(self, group: Hashable, label: Hashable, mark: int, misses: Iterable[bool]) -> None:
        """Tell the pool that set a region how each of its tails fared."""
        group, seen = (None, ~mark) if mark < 0 else (group, mark)
        stratum = self.find(group, label)
        if stratum is None:
            return
        for controller, missed in zip(stratum.controllers, misses, strict=True):
            if seen >= stratum.level.scores_needed and stratum.is_warm(None):
                controller.learn(missed)
            controller.note_delay(max(stratum.seen - seen, 0), missed)
        self._note(stratum, ())

    def add(self, group: Hashable, label: Hashable, score: float) -> Key | None:
        """Returns the key of the pool that the score belongs to, or None for a class past `MAX_LABELS`."""
        try:
            stratum = self._groups[group][label]
        except KeyError:
            if (opened := self._pool_for(group, label)) is None:
                return None
            stratum = opened
        pool, journal = stratum.pool, self._journal
        if pool.size < stratum.appends_until:
            pool.add(score)
            self.size += 1
            if journal is not None:
                journal[stratum].append(score)
        elif type(window := stratum.kept) is Window:
            self.size -= pool.size
            window.add(score)
            self.size += pool.size
            self._note(stratum, (score,))
        elif journal is not None:  # a frozen pool takes no score, but its count of labels changes
            self._note(stratum, ())
        stratum.seen += 1
        if score > stratum.bound:
            stratum.stands_until = 0
        if self._fallback and stratum.key[0] is not None:
            self.add(None, label, score)
        return stratum.key

    def extend(self, examples: Iterable[tuple[Key, float]]) -> None:
        """As `add` for each in turn, but with one sort for each pool.

        Unlike `add`, it gives the shared pool a copy even of a score whose class is past `MAX_LABELS`.
        """
        batches: dict[Stratum | None, array[float]] = {}
        for (group, label), score in examples:
            for target in self.receivers(group):
                batches.setdefault(self._pool_for(target, label), array("d")).append(score)
        self._extend_pools(batches)

    def extend_rows(self, rows_by_key: Mapping[Key, NDArray[np.intp]], scores: NDArray[np.float64]) -> None:
        """As `extend`, given the rows of `scores` that each key has."""
        parts: dict[Stratum | None, list[NDArray[np.intp]]] = {}
        for (group, label), rows in rows_by_key.items():
            for target in self.receivers(group):
                parts.setdefault(self._pool_for(target, label), []).append(rows)
        self._extend_pools(
            {stratum: scores[np.sort(np.concatenate(rows))] for stratum, rows in parts.items()}
        )

    def receivers(self, group: Hashable) -> tuple[Hashable, ...]:
        """The groups that a score of this one is added under."""
        return (group, None) if self._fallback and self.pooled_as(group) is not None else (group,)

    def _extend_pools(self, batches: Mapping[Stratum | None, Scores]) -> None:
        for stratum, scores in batches.items():
            if stratum:
                before = stratum.pool.size
                self._note(stratum, stratum.kept.extend(scores))
                self._count_bulk(stratum, before, len(scores))

    def remove(self, keys: Iterable[Key]) -> None:
        """Drops these pools. A delta does not record that, so take a snapshot."""
        for group, label in keys:
            self.size -= self._groups[group].pop(label).pool.size
            self.cached.pop(group, None)
            if group is not None and not self._groups[group]:
                del self._groups[group]

    def save(self) -> Saved:
        return self._saved({stratum: stratum.kept.save() for stratum in self})

    def save_changes(self) -> Saved:
        journal, self._journal = self._journal, defaultdict(no_scores)
        return self._saved(journal or {})

    def restore(self, saved: Saved) -> None:
        for name, scores in saved.scores.items():
            if len(scores) and not name.startswith(MONITORED):
                stratum = self.open(key_of(name.removeprefix(IN_ORDER)))
                before = stratum.pool.size
                stratum.kept.restore(scores, in_order=name.startswith(IN_ORDER))
                self._count_bulk(stratum, before, len(scores))
        # Filed under the kind of adaptation, so that another kind starts afresh. The number of tails can
        # differ under a new score, whose reset then removes these pools.
        for name, (seen, *states) in saved.notes.get(self._settings.adapt, {}).items():
            stratum = self.open(key_of(name))
            stratum.seen = seen
            for controller, state in zip(stratum.controllers, states, strict=False):
                controller.restore(state)

    def _count_bulk(self, stratum: Stratum, size_before: int, offered: int) -> None:
        """Updates the counts after many scores were offered to a pool, and drops its cached threshold."""
        self.size += stratum.pool.size - size_before
        stratum.seen += offered
        stratum.stands_until = 0

    def _pool_for(self, group: Hashable, label: Hashable) -> Stratum | None:
        """The pool for this group and label, made if need be. None for a class past `MAX_LABELS`."""
        labels = self.labels(group)
        return (
            self.open((self.pooled_as(group), label)) if label in labels or len(labels) < MAX_LABELS else None
        )

    def open(self, key: Key) -> Stratum:
        strata = self._groups.setdefault(key[0], {})
        if key[1] not in strata:
            strata[key[1]] = Stratum(key, self._settings)
            if self._is_cached(key):
                self.cached[key[0]] = strata[None]
        return strata[key[1]]

    def _is_cached(self, key: Key) -> bool:
        return self._settings.caches_threshold and not self._settings.by_label and key[1] is None

    def _note(self, stratum: Stratum, scores: Scores) -> None:
        if self._journal is not None:
            self._journal[stratum].extend(scores)

    def _saved(self, scores: Mapping[Stratum, Scores]) -> Saved:
        notes: dict[str, Any] = {}
        if self._settings.adapt != "off":
            notes[self._settings.adapt] = {
                name_of(stratum.key): [
                    stratum.seen,
                    *(controller.save() for controller in stratum.controllers),
                ]
                for stratum in scores
            }
        bulk = {each.kept.prefix + name_of(each.key): some for each, some in scores.items() if len(some)}
        return Saved(bulk, notes)
