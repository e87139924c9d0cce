"""The report's plots, as SVG: errors and coverage along the stream, coverage at every level, and regions.

They hold no text from a user's data, so nothing in them needs escaping.
"""

from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from stream_cp.counting.counts import Floats
from stream_cp.monitoring.formatting import roughly
from stream_cp.monitoring.latest import LatestIntervals
from stream_cp.monitoring.p_values import PValues
from stream_cp.monitoring.summary import Summary
from stream_cp.monitoring.timeline import Point, Timeline
from stream_cp.plurals import counted
from stream_cp.report import curves, regions
from stream_cp.report.axes import ERRORS, LINE, as_dates, show_dates

_TARGET, _BAND, _DRIFT = "#57606a", "#dde3ea", "#b26a00"
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _TARGET,
    "axes.xmargin": 0.01,
    "axes.formatter.useoffset": False,
    "axes.titlelocation": "right",
    "axes.titlecolor": _TARGET,
    "axes.titlesize": 9,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "stream-cp",  # the same stream then gives the same bytes
}
# In inches. A plot fills half of the page, or the whole of a phone's width.
_SIZE = 4.7, 2.35
_JUDGED = "calibrated regions with a label"


def draw(
    totals: Point, timeline: Timeline, summary: Summary, curve: tuple[Floats, Floats] | None, *, timed: bool
) -> dict[str, bytes]:
    """The plots "errors", "coverage", "levels", "curve", "size" and "intervals", where each has data.

    The fields of `totals` are arrays along the stream.
    """
    plots, p_values = {}, timeline.p_values
    moments = _advancing(timeline.times()) if timed else None
    judged, events = (totals.judged, totals.events) if moments is None else (moments, moments)
    with style.context(["default", _STYLE]):
        if totals.trials[-1] > totals.trials[0]:
            plots["errors"] = _svg(_errors(totals, judged))
            plots["coverage"] = _svg(_coverage(totals, judged, summary.target_error_rate))
        if p_values:
            plots["levels"] = _svg(_levels(p_values, summary))
        if curve:
            plots["curve"] = _svg(_curve(*curve, summary))
        if totals.bounded[-1] > totals.bounded[0]:
            plots["size"] = _svg(_size(totals, events))
        if timeline.intervals:
            plots["intervals"] = _svg(_intervals(timeline.intervals, timed=timed))
    return plots


def _advancing(times: Floats) -> NDArray[Any] | None:
    """As dates, if they advance along the stream. An event may be a little late, but none a stray."""
    latest = np.maximum.accumulate(times)
    if as_dates(latest) is None or (span := latest[-2] - latest[1]) <= 0:
        return None
    return as_dates(latest) if (latest - times).max() <= span / 20 and np.ptp(latest) <= 2 * span else None


def _intervals(latest: LatestIntervals, *, timed: bool) -> Axes:
    axes = _axes("")
    regions.draw({name: each for name, each in latest.table().items() if timed or name != "time"}, axes)
    return axes


def _errors(totals: Point, x: NDArray[Any]) -> Axes:
    curve = curves.excess_misses(totals)
    axes = _with_band(curve, x)
    marks = [
        (totals.drift_alarms, "drift alarm", "D", _DRIFT, 5),
        (totals.error_alarms, "error alarm", "x", ERRORS, 4),
    ]
    for alarms, name, marker, color, layer in marks:
        if len(at := np.flatnonzero(np.diff(alarms)) + 1):
            axes.plot(x[at], curve.y[at], marker, color=color, markersize=5, label=name, zorder=layer)
            axes.legend(loc="best")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda count, _: f"{count:+,.0f}" if count else "0")
    axes.set_title("misses so far, minus those expected at the target rate")
    return axes


def _coverage(totals: Point, x: NDArray[Any], target: float) -> Axes:
    curve, counts = curves.rolling_coverage(totals, target)
    axes = _with_band(curve, x[curve.at])
    axes.margins(y=0.12)
    axes.set_ylim(max(axes.get_ylim()[0], -0.01), min(axes.get_ylim()[1], 1.005))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.set_title(f"over about {_typical_count(counts)} at a time")
    return axes


def _levels(p_values: PValues, summary: Summary) -> Axes:
    axes = _axes("wanted coverage")
    axes.plot([0, 1], [0, 1], "--", color=_TARGET, linewidth=1)
    axes.plot(*p_values.coverage(), color=LINE, label="the pools, at each level")
    if summary.error_rate is not None:
        wanted, observed = 1 - summary.target_error_rate, 1 - summary.error_rate
        axes.plot(wanted, observed, "o", color="black", markersize=5, label="the regions given")
    axes.set_ylabel("observed")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="best")
    axes.set_title(f"over {counted(len(p_values), 'label')}")
    return axes


def _curve(shares: Floats, rates: Floats, summary: Summary) -> Axes:
    axes = _axes("share acted on")
    axes.axhline(summary.target_error_rate, linestyle="--", color=_TARGET, linewidth=1)
    axes.plot(shares, rates, color=LINE, marker=_marker(shares), label="each fixed threshold")
    if summary.acted and summary.error_rate is not None:
        share = summary.acted / summary.events
        axes.plot(share, summary.error_rate, "o", color="black", markersize=5, label="the decisions made")
    axes.set(xlim=(0, 1.01), ylim=(0, None), ylabel="wrong")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.legend(loc="best")
    return axes


def _size(totals: Point, x: NDArray[Any]) -> Axes:
    axes, (at, means, counts) = _along(x, "events"), curves.rolling_size(totals)
    axes.plot(x[at], means, color=LINE, marker=_marker(means))
    axes.plot(x[-1:], [0], alpha=0)  # so that the axis reaches the end
    axes.set_ylim(bottom=0)
    axes.set_title(f"mean of about {_typical_count(counts)} at a time")
    return axes


def _along(x: NDArray[Any], unit: str) -> Axes:
    """Axes for a plot along the stream. `x` has dates, or counts of `unit`."""
    axes = _axes(unit)
    if x.dtype.kind == "M":
        show_dates(axes)
    return axes


def _with_band(curve: curves.Curve, x: NDArray[Any]) -> Axes:
    axes = _along(x, _JUDGED)
    axes.fill_between(x, curve.low, curve.high, color=_BAND)
    axes.plot(x, curve.target, "--", color=_TARGET, linewidth=1)
    axes.plot(x, curve.y, color=LINE, marker=_marker(curve.y))
    return axes


def _typical_count(counts: Floats) -> str:
    return f"{roughly(float(np.median(counts))):,}"


def _marker(points: Floats) -> str:
    """Dots for a short line, which could otherwise be invisible."""
    return "." if len(points) < 10 else ""


def _axes(x_label: str) -> Axes:
    axes = Figure(figsize=_SIZE, layout="constrained").add_subplot(xlabel=x_label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return axes


def _svg(axes: Axes) -> bytes:
    file, figure = BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()
