"""The HTML report: one page about a stream, which runs no script and loads nothing.

This module works out the values. The markup is all in `page.html.jinja`.
"""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from stream_cp.counting.breakdowns import MAX_NAMES, OTHER
from stream_cp.engine.stats import Stats
from stream_cp.kinds import KINDS
from stream_cp.monitoring import formatting
from stream_cp.monitoring.decisions import curve
from stream_cp.monitoring.significance import SIGNIFICANCE_LEVEL
from stream_cp.monitoring.slices import slices
from stream_cp.monitoring.summary import Summary
from stream_cp.monitoring.timeline import Timeline
from stream_cp.monitoring.verdict import verdict
from stream_cp.plurals import counted
from stream_cp.report import coverage, plots
from stream_cp.report.settings import period, shown_settings
from stream_cp.report.terminal import printable

# The levels whose coverage is also given in figures.
_QUOTED_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)

_TEMPLATES = Environment(
    loader=PackageLoader("stream_cp", "report"),
    autoescape=True,
    # Spells out control characters in text. Markup from a macro is a subclass of str, and is left alone.
    finalize=lambda value: printable(value) if type(value) is str else value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(
    thousands=lambda count: f"{count:,.0f}",
    counted=lambda count, *words: counted(round(count), *words),
    percent=lambda share, decimals=1: "-" if share is None else f"{share:.{decimals}%}",
    error_rate=formatting.error_rate,
    target=formatting.target,
    mean_size=formatting.mean_size,
)


def page(stats: Stats, timeline: Timeline, title: str, delay: int = 0, *, live: bool = False) -> str:
    """The page's HTML. Its figures come from `stats`, and its plots from `timeline`. `delay` is `--delay`."""
    summary = Summary.of(stats)
    parts = {name: (own, timeline.of_variant(name)) for name, own in stats.variants.items()}
    timelines = [timeline, *timeline.variants.values()]
    first, last = min(each.first_time for each in timelines), max(each.last_time for each in timelines)
    return _TEMPLATES.get_template("page.html.jinja").render(
        title=title,
        period=period(first, last, timed=stats.timed) if first <= last else None,
        settings=shown_settings(stats.config),
        delay=delay,
        summary=summary,
        verdict=verdict(stats, live=live),
        kind=KINDS[summary.task],
        odds=1 / SIGNIFICANCE_LEVEL,
        earlier_events=timeline.totals(stats).events[0],
        learns=stats.hosted_model == "learning",
        parts=[_part(name, *part) for name, part in (parts or {"": (stats, timeline)}).items()],
        max_names=MAX_NAMES,
        other=OTHER,
        record_counts=_record_counts(summary, stats),
    )


def _part(variant: str, stats: Stats, timeline: Timeline) -> dict[str, Any]:
    """The plots and the tables of one variant, or of a job that has none."""
    summary, totals, p_values = Summary.of(stats), timeline.totals(stats), timeline.p_values
    return {
        "variant": variant,
        "summary": summary,
        "plots": {
            name: b64encode(svg).decode()
            for name, svg in plots.draw(
                totals, timeline, summary, curve(stats) if summary.curve else None, timed=stats.timed
            ).items()
        },
        "intervals": timeline.intervals,
        "repeats": totals.judged[-1] - totals.trials[-1],
        "by_level": {level: p_values.coverage_at(level) for level in _QUOTED_LEVELS if p_values},
        "tables": coverage.tables(slices(stats)),
        "unsliced_events": summary.events - stats.history().cohorts.events,
    }


def _record_counts(summary: Summary, stats: Stats) -> dict[str, dict[str, int]]:
    """What became of every record. Each is in exactly one row of its table."""
    return {
        "Events": {
            "covered": summary.covered,
            "missed": summary.missed,
            "labelled, from the warm-up"
            if summary.acted is None
            else "deferred, and labelled": summary.joined - summary.judged,
            "still waiting for a label": summary.pending,
            "expired without a label": summary.expired,
            "outside the audit sample": summary.unaudited_events,
            "left out for lack of room": summary.left_out_events,
            "repeated": summary.duplicate_events,
        },
        "Labels": {
            "joined": summary.joined_labels,
            "corrections": summary.revised,
            "ahead of their event": summary.waiting_labels,
            "held until mature": summary.immature_labels,
            "too late, or with no event": summary.orphaned_labels,
            "outside the audit sample": summary.unaudited_labels,
            "of events that were left out": summary.left_out_labels,
            "repeated": summary.duplicate_labels,
        },
        "Set aside": {
            **{f"rejected: {key[1]}": count for key, count in stats.tally.items() if key[0] == "rejected"},
            "tombstones": stats.tally["tombstones",],
        },
    }
