"""The options checked against each other, and turned into the parts that each new pool is made of."""

from collections.abc import Callable, Hashable, Mapping
from fractions import Fraction
from functools import partial
from typing import Any

from stream_cp.conformal.options import FREEZE_AFTER, AnomalyOptions, ConformalOptions
from stream_cp.conformal.pools.adaptation import STEP, Aci, Auto, Fixed
from stream_cp.conformal.pools.pac import Pac, PacLevel
from stream_cp.conformal.pools.pool import Ranked
from stream_cp.conformal.pools.retention import Growing, Retention, Window
from stream_cp.conformal.rule import Level
from stream_cp.conformal.values import as_share

AUTO_WINDOW = 1_000


class PoolSettings:
    """What all pools of one confidence machine share: levels, which scores are kept, and how they adapt.

    `stated` is the level that regions state. `level` and `label_levels` are those of one tail: a score with
    two tails gives each half of the misses. `adapt` is never None. A pool starts with a `controller`, and has
    one of class `auto` while it adapts under "auto" or "on_drift".
    """

    def __init__(
        self,
        options: ConformalOptions,
        auto: type[Auto],
        *,
        tails: int = 1,
        by_label: bool = False,
    ) -> None:
        self.tails, self.by_label, self.adapt, self.auto = tails, by_label, _read_adapt(options), auto
        self._risk, self._freeze_after = _read_risk(options, self.adapt), options.freeze_after
        self.controller: Callable[[Ranked, Level], Fixed] = Pac if self._risk else Fixed
        if self.adapt == "aci":
            self.controller = partial(Aci, step=Fraction(str(options.step or STEP)))
        table, levels = read_levels(options.confidence_level, by_label)
        # The lowest level holds for any label. An unlisted label gets the highest.
        self.stated, self.level = levels[0], self.for_a_tail(levels[-1])
        self.label_levels = {label: self.for_a_tail(level) for label, level in table.items()}
        self.retention = _retention(options, self.adapt, self.level.scores_needed)
        # A threshold can be cached if it is the k-th largest score of a growing pool, with k set by its size.
        moves = self.adapt in ("auto", "aci") or options.smoothed or options.window_size or self._risk
        self.caches_threshold = tails == 1 and not moves

    def level_of(self, label: Hashable) -> Level:
        return self.label_levels.get(label, self.level)

    def target(self, label: Hashable, stated: float) -> float:
        """The error rate that a label is promised by a region which states that level."""
        return self.level_of(label).error_rate if self.label_levels else 1 - stated

    def for_a_tail(self, level: Level) -> Level:
        """The level that each tail is held to.

        Tails share the risk as they share the misses, so that the promise holds for both at once.
        """
        level = level.per_tail(self.tails)
        return PacLevel(level, self._risk / self.tails, self._freeze_after) if self._risk else level


def auto_window(scores_needed: int) -> int:
    """How many scores count as recent in a pool that adapts, unless `window_size` says otherwise."""
    return max(AUTO_WINDOW, 10 * scores_needed)


def read_levels(given: Any, by_label: bool) -> tuple[dict[Hashable, Level], list[Level]]:
    if not isinstance(given, Mapping):
        return {}, [Level(given)]
    if not by_label or not given:
        raise ValueError("a confidence_level for each label needs by_label=True, and at least one label")
    table = {label: Level(level) for label, level in given.items()}
    return table, sorted(table.values(), key=lambda level: level.value)


def _read_adapt(options: ConformalOptions) -> str:
    """The kind of adaptation. Unless one is named, a fixed pool and anomalies have none."""
    adapt = options.adapt
    if getattr(options, "sharpen", False):
        if adapt in ("off", "aci"):
            raise ValueError(
                f"sharpen adapts from the first label, to keep the level while regions are being learned, but"
                f" adapt is {adapt!r}: leave adapt out"
            )
        adapt = "auto"
    elif adapt is None:
        is_fixed = options.freeze_after != FREEZE_AFTER or options.pac_risk is not None
        adapt = "off" if is_fixed or isinstance(options, AnomalyOptions) else "on_drift"
    if options.step is not None and adapt != "aci":
        raise ValueError(f"step belongs to adapt='aci', but adapt is {adapt!r}: leave step out")
    return adapt


def _mover(options: ConformalOptions) -> str:
    """The option that makes a pool's threshold move."""
    if options.window_size is not None:
        return "window_size"
    return "sharpen" if getattr(options, "sharpen", False) else f"adapt={options.adapt!r}"


def _read_risk(options: ConformalOptions, adapt: str) -> Fraction | None:
    if options.pac_risk is None:
        return None
    risk = as_share(options.pac_risk, "pac_risk")
    if options.window_size is not None or adapt != "off":
        raise ValueError(f"pac_risk needs a fixed threshold, and {_mover(options)} moves it: choose one")
    if options.smoothed:
        raise ValueError(
            "pac_risk needs tied scores included, and smoothed breaks ties at random: choose one"
        )
    if options.freeze_after == FREEZE_AFTER:
        raise ValueError("pac_risk needs freeze_after: the number of scores at which a pool is fixed")
    return risk


def _retention(options: ConformalOptions, adapt: str, needed: int) -> Callable[[], Retention]:
    if options.pac_risk and options.freeze_after < needed:
        raise ValueError(
            f"freeze_after is {options.freeze_after}, but this level needs {needed} scores"
            f" at a pac_risk of {options.pac_risk}: raise freeze_after"
        )
    size = options.window_size
    if options.freeze_after != FREEZE_AFTER and (size or adapt in ("auto", "on_drift")):
        raise ValueError(f"freeze_after stops the pool and {_mover(options)} keeps it moving: choose one")
    if size is None:
        return partial(Growing, options.freeze_after)
    if size < needed:
        raise ValueError(f"window_size is {size}, but this level needs {needed} scores: raise window_size")
    return partial(Window, size)
