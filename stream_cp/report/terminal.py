"""The summary and the live view, drawn for a terminal."""

import io
from collections.abc import Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from stream_cp.kinds import KINDS
from stream_cp.monitoring import formatting
from stream_cp.monitoring.significance import above_target
from stream_cp.monitoring.summary import OutcomeCounts, Summary
from stream_cp.monitoring.verdict import Verdict
from stream_cp.plurals import counted

_COLOURS = {"broken": "bold red", "doubtful": "bold yellow", "unknown": "", "holds": ""}
_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 30


def printable(text: str) -> str:
    """Escapes control characters, so that text from a user's data cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def summary_view(summary: Summary, verdict: Verdict) -> RenderableType:
    """A table of the totals, then the verdict. Rows for rare things are left out while they are zero."""
    table, target = _grid(), formatting.target(summary.target_error_rate)
    table.add_row("Events", f"{summary.events:,}", f"{summary.warming_up:,} of them while warming up")
    kind, words = KINDS[summary.task], KINDS[summary.task].wording
    if kind.takes_labels:
        table.add_row(
            "Labelled", f"{summary.joined:,}", f"{summary.pending:,} pending, {summary.expired:,} expired"
        )
    regions = counted(summary.judged, f"calibrated {words.region}")
    missed = f"{summary.missed:,} of {regions} {words.one_missed if summary.missed == 1 else words.missed}"
    table.add_row(words.rate.capitalize(), _error_rate(summary), f"{target}; {missed}")
    if summary.acted is not None:
        acted = summary.acted / max(summary.events, 1)
        table.add_row(
            "Acted on", f"{acted:.1%}", f"{summary.acted:,} acted on, {summary.deferred:,} deferred"
        )
        table.add_row("Reviews", f"{summary.reviews:,}", "the deferred events, and the audit sample")
    elif kind.takes_labels:
        table.add_row(*_size(summary))
    for name, recall in summary.recall.items():
        table.add_row(
            "Recall", f"{recall:.1%}", Text(printable(f"of {name!r} was deferred or rightly decided"))
        )
    if summary.one_class_error_rate is not None:
        wrong = formatting.error_rate(summary.one_class_error_rate)
        table.add_row(
            "One class", f"{summary.one_class_share or 0:.1%}", f"of sets, and {wrong} of those missed"
        )
    if summary.interval_score is not None:
        score = formatting.mean_size(summary.interval_score)
        table.add_row("Interval score", score, "the width plus a penalty for misses; lower is better")
    table.add_row("Pool", *_count_and_note(summary.pool_size, "score{s}"))
    for name, count, note in [
        ("Adapting", summary.adapting, "pool{s}, promised only the long-run error rate"),
        ("Default", summary.defaults, "label{s}, given where none had come by labels.mature_after"),
        ("Revised", summary.revised, "label{s}, in place of an earlier one"),
        ("Fallback", summary.fallback, "region{s}, from the shared pool"),
        ("Unbounded", summary.unbounded, "interval{s} after the warm-up, left out of the width"),
        (
            "Any class",
            summary.unlisted_sets,
            f"set{{s}}, {summary.unlisted_share:.1%}, with unlisted classes too",
        ),
        ("Drift alarms", summary.alarms["drift"], "new scores were unlike earlier ones"),
        ("Error alarms", summary.alarms["errors"], f"a pool's {words.rate} was above its target"),
        ("Rejected", summary.rejected, "as unusable"),
        ("Repeated", summary.duplicate_events, "event{s}, ignored"),
        ("Repeated", summary.duplicate_labels, "label{s}, ignored"),
        ("Orphaned", summary.orphaned_labels, "label{s}, too late or with no event"),
        ("Skewed", summary.skewed_labels, "of those, stamped more than labels.wait after the latest events"),
        ("Unaudited", summary.unaudited_events, "event{s}, outside the audit sample"),
        ("Left out", summary.left_out_events, "event{s}, since too many waited for a label"),
        ("Immature", summary.immature_labels, "label{s}, held until labels.mature_after"),
        ("Waiting", summary.waiting_labels, "label{s}, whose event has not come yet"),
    ]:
        if count:
            table.add_row(name, *_count_and_note(count, note))
    if skew := summary.clock_skew:
        side = "after" if skew > 0 else "before"
        table.add_row("Clock skew", formatting.duration(abs(skew)), f"labels are stamped {side} events")
    findings = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for code, _, message in verdict.findings:
        findings.add_row(code, Text(printable(message)))
    headline = Text(printable(verdict.headline), style=_COLOURS[verdict.grade])
    return Group(
        table,
        *_variants(summary),
        Text(),
        Text(f"Verdict: {verdict.grade}", style=_COLOURS[verdict.grade]),
        headline,
        findings,
        *(Text(printable(note)) for note in verdict.notes),
    )


def summary_text(summary: Summary, verdict: Verdict) -> str:
    """`summary_view` as plain text."""
    console = Console(file=(text := io.StringIO()), width=100, color_system=None, force_jupyter=False)
    console.print(summary_view(summary, verdict))
    return "\n".join(map(str.rstrip, text.getvalue().splitlines()))


def live_view(history: Sequence[Summary]) -> RenderableType:
    """The latest figures, each beside a sparkline of its history."""
    now, table = history[-1], _grid()
    sizes = [summary.mean_size for summary in history]
    rates = _sparkline([summary.error_rate for summary in history], 2 * now.target_error_rate)
    table.add_row(
        "Error rate", _error_rate(now), rates, f"{formatting.target(now.target_error_rate)}, at half height"
    )
    name, size, note = _size(now)
    table.add_row(name, size, _sparkline(sizes), note)
    pools = _sparkline([summary.pool_size for summary in history])
    count, scores = _count_and_note(now.pool_size, "score{s}")
    table.add_row("Pool", count, pools, scores)
    table.add_row("Events", f"{now.events:,}", "", f"{counted(now.pending, 'awaits', 'await')} a label")
    return table


def _variants(summary: Summary) -> list[RenderableType]:
    """Each variant on all of its events, and then each pair on the events that both judged."""
    if not summary.variants:
        return []
    table = Table(Column("Variant", overflow="fold"), box=None, pad_edge=False, header_style="underline")
    for heading in ("Judged", "Covered", KINDS[summary.task].short_size_name):
        table.add_column(heading, justify="right")
    table.add_column("Over")
    for name, counts in summary.variants.items():
        coverage = f"{counts.covered / counts.judged:.2%}" if counts.judged else "-"
        table.add_row(Text(printable(name)), f"{counts.judged:,}", coverage, "", "all of its events")
    for pair in summary.comparisons:
        for own, name in enumerate(pair.variants):
            size = formatting.mean_size(pair.mean_size[own] if pair.mean_size else None)
            over = Text(printable(f"those shared with {pair.variants[1 - own]}"))
            table.add_row(Text(printable(name)), f"{pair.events:,}", f"{pair.coverage[own]:.2%}", size, over)
    return [Text(), table]


def _count_and_note(count: int, note: str) -> tuple[str, str]:
    """Two cells of a row. In the note, {s} is the ending of a noun that follows the count."""
    return f"{count:,}", note.format(s="" if count == 1 else "s")


def _grid() -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right", style="bold", min_width=6)
    return table


def _error_rate(summary: Summary) -> Text:
    parts = summary.variants.values() or [OutcomeCounts(summary.covered, summary.missed)]
    too_high = any(above_target(each.missed, each.judged, summary.target_error_rate) for each in parts)
    colour = "red" if too_high else "green"
    return Text(formatting.error_rate(summary.error_rate), style=colour if summary.judged else "")


def _size(summary: Summary) -> tuple[str, str, str]:
    kind = KINDS[summary.task]
    return kind.short_size_name, formatting.mean_size(summary.mean_size), kind.size_note


def _sparkline(values: Sequence[float | None], top: float | None = None) -> Text:
    """Evenly spaced values as bars. A full bar stands for `top`, or else for the largest value."""
    shown = [values[step * (len(values) - 1) // (_SPARKLINE_WIDTH - 1)] for step in range(_SPARKLINE_WIDTH)]
    top = top or max((value or 0 for value in values), default=0) or 1
    steps = len(_BARS)
    bars = (" " if value is None else _BARS[min(int(value / top * steps), steps - 1)] for value in shown)
    return Text("".join(bars), style="cyan")
