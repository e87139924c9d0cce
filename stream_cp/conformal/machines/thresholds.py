"""Each pool's threshold: all that it takes to make a region from a prediction, without the pool."""

from collections.abc import Iterator
from typing import Any, TypedDict

from stream_cp.conformal.machines.base import ConfidenceMachine, Status

NO_THRESHOLDS_WITH_SHARPEN = (
    "no threshold gives the regions of sharpen, which corrects each prediction: turn sharpen off"
)


class Threshold(TypedDict):
    """The highest score that a region admits, for one group and class. None stands for any."""

    group: Any
    label: Any
    # For a score with two tails: how far the interval reaches below the prediction, and how far above.
    threshold: float | list[float]
    confidence_level: float
    status: Status
    pool_size: int


def thresholds(machine: ConfidenceMachine[Any]) -> Iterator[Threshold]:
    """One for each pool, without smoothing. A pool that another stands in for has the other's threshold.

    With no pool there is one that rules nothing out, so that a reader can tell that the pools have gone.
    """
    settings = machine._settings
    for (group, label), threshold, status, size in machine.pool_thresholds():
        yield Threshold(
            group=group,
            label=label,
            threshold=threshold,
            confidence_level=(settings.level_of(label) if settings.label_levels else machine.level).value,
            status=status,
            pool_size=size,
        )
