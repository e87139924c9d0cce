"""What the plots share: their colours, and an axis of dates."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from numpy.typing import NDArray

from stream_cp.counting.counts import Floats

LINE, ERRORS = "#1f5fa8", "#c62828"
# Times further from 1970 than so many seconds are no real dates.
_FARTHEST = 2**33


def as_dates(times: Floats) -> NDArray[Any] | None:
    """For times in order. None unless they are real dates, at least a second apart from first to last."""
    if not ((abs(times) < _FARTHEST).all() and times[-1] - times[0] >= 1):
        return None
    return np.round(times * 1e6).astype("M8[us]")


def show_dates(axes: Axes) -> None:
    """Labels the horizontal axis, whose values are datetimes."""
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.set_xlabel("time (UTC)")
