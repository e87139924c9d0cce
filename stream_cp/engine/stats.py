"""Everything counted about a stream. The summary, the verdict, the report and the metrics read only this."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from stream_cp.config.schema import Config
from stream_cp.conformal.storage import Key
from stream_cp.counting.history import History
from stream_cp.counting.tally import Tally
from stream_cp.state.saves import AppliedReset


class Stats(Struct, frozen=True, kw_only=True):
    """A copy of an operator's figures at one moment. Its cost does not grow with the operator's state."""

    config: Config
    # How each record has ended so far, by the latest labels.
    tally: Tally
    # The sum of the sizes of the regions that were finite, and not warming up.
    total_size: float
    # The sum of the error rates promised by the regions that met their label, warm-up aside.
    expected_misses: float
    # The kind's own counters, by the latest labels.
    sums: Mapping[tuple[str, ...], float] = {}
    # The mean over the bounded intervals that met their label, warm-up aside. None if there are none.
    interval_score: float | None

    # Predictions that wait for a label, labels that wait for their event, and labels that wait for
    # `labels.mature_after`.
    pending: int
    early_labels: int
    held_labels: int
    # How many predictions may wait in a lane, and whether any lane now leaves events out.
    most_pending: int = 0
    is_thinning: bool = False
    # The ids of the oldest waiting prediction and the oldest early label, as examples for messages.
    oldest_pending_id: str | None
    oldest_early_id: str | None

    pool_size: int = 0
    # `calibration.adapt`, or what its default comes to, and the group and class of each pool that adapts now.
    adapt: str
    adapting_pools: frozenset[Key] = frozenset()
    # How near each monitor is to an alarm, from 0 to 1.
    evidence: Mapping[str, float] = {}

    # The level that regions state, and one minus it.
    confidence_level: float
    target_error_rate: float
    # Given a class and the level that its region stated, the error rate that the class is promised.
    class_target: Callable[[str, float], float]
    # The scores that a pool needs before its regions rule anything out.
    scores_needed: int
    # `labels.wait`, and whether that and all other times are in seconds. Otherwise they count events.
    wait: float
    timed: bool
    # How far the time of the latest labels is ahead of that of the latest events, and the last event's time.
    clock_gap: float
    latest_time: float
    # Gives the counts by time and slice. Unlike the rest this is no copy: read it before the next batch.
    history: Callable[[], History]
    # The kind of model that runs inside the operator, if any does.
    hosted_model: Literal["frozen", "learning"] | None = None
    resets: Sequence[AppliedReset] = ()

    # With `events.variant`: each variant's own figures. Those above are then their sums, except that a label
    # counts once and `history` is empty.
    variants: Mapping[str, "Stats"] = {}
    # For a variant and another: the sum of its sizes, over the events where both are bounded.
    compared_sizes: Mapping[tuple[str, ...], float] = {}

    def detached(self) -> "Stats":
        """A copy that can be read while the operator goes on."""
        history, variants = (
            deepcopy(self.history()),
            {name: own.detached() for name, own in self.variants.items()},
        )
        return replace(self, history=lambda: history, variants=variants)

    @property
    def adapting(self) -> int:
        """The number of pools that adapt, over all variants."""
        return len(self.adapting_pools) + sum(each.adapting for each in self.variants.values())

    @property
    def labels(self) -> int:
        """All usable labels so far, whether they have ended or still wait."""
        return self.tally.sum("labels") + self.early_labels + self.held_labels
