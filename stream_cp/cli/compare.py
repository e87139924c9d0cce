"""`stream-cp compare`: backtests of one file under several choices of settings, in one table."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text
from typer import Option

from stream_cp.backtest import choices, comparing
from stream_cp.backtest.comparing import Compared
from stream_cp.backtest.measures import FEWEST
from stream_cp.cli import inputs
from stream_cp.cli.garbage import collecting_seldom
from stream_cp.cli.options import ConfidenceLevel, Overrides
from stream_cp.cli.reporting import say
from stream_cp.config import loading
from stream_cp.errors import UsageError
from stream_cp.kinds import KINDS
from stream_cp.monitoring import formatting
from stream_cp.plurals import counted
from stream_cp.report.settings import shown_settings
from stream_cp.report.terminal import printable

# One of the values after KEY=. A comma in quotes, a list or a table does not end it.
_VALUE = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^]]*]|\{[^}]*}|[^,])+""")


def compare(
    file: inputs.File,
    tries: Annotated[
        list[str] | None,
        Option(
            "--try",
            metavar="KEY=V1,V2",
            help="Values to try for a key; 'none' means its default. Repeat it to try every combination."
            "  [default: adapt off, on_drift and auto, and sharpen]",
        ),
    ] = None,
    config: inputs.ConfigFile = None,
    task: inputs.Task = None,
    label: inputs.Label = None,
    prediction: inputs.Prediction = None,
    group: inputs.Group = None,
    time: inputs.Time = None,
    confidence_level: ConfidenceLevel = None,
    labels: inputs.LabelsFile = None,
    delay: inputs.Delay = 0,
    sort: inputs.Sort = False,
    columns: inputs.Columns = None,
    encoding: inputs.Encoding = "utf-8",
    overrides: Overrides = None,
    as_json: Annotated[bool, Option("--json", help="Print a list with a summary for each choice.")] = False,
) -> None:
    """Backtest several choices of settings, and name the best.

    The best has the smallest regions among those that keep the error rate. The file is read once, and every
    choice is measured on the same events.
    """
    base = inputs.settings(config, overrides, task, label, prediction, group, time, confidence_level)
    tried = choices.combinations(base, _values_by_key(tries or []), say)
    with collecting_seldom():
        rows = comparing.compare(inputs.data(file, labels, encoding, columns, sort), tried, delay, say)
    if as_json:
        print(msgspec.json.encode([row.as_dict() for row in rows]).decode())
    else:
        _show(rows)


def _values_by_key(tries: Sequence[str]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for each in tries:
        key, _, texts = (part.strip() for part in each.partition("="))
        if not texts:
            raise UsageError(
                f"--try takes a key and its values, as in calibration.adapt=off,auto, not {each!r}"
            )
        for text in _VALUE.findall(texts):
            value = None if text.strip() == "none" else loading.parse_override(f"{key}={text}")[1]
            values.setdefault(key, []).append(value)
    return values


def _show(rows: Sequence[Compared]) -> None:
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    # A pipe has no width, and a figure that is cut short is worse than a long line.
    Console(width=None if console.is_terminal else 1_000).print(_table(rows))
    events = counted(rows[0].measures.events, "event")
    which = (
        "that every choice judged after its warm-up" if rows[0].summary.acted is None else "that all served"
    )
    console.print(f"\nMeasured on the {events} {which}.")
    for row in rows:
        if row.verdict.grade != "holds":
            reason = row.verdict.findings[0].message if row.verdict.findings else row.verdict.headline
            console.print(
                printable(f"{choices.described(row.choice.settings)} is {row.verdict.grade}: {reason}")
            )
    for row in (best := [row for row in rows if row.best]):
        console.print(
            f"\nBest that holds: {printable(choices.described(row.choice.settings))}. Its config:\n"
        )
        for key, value in shown_settings(row.choice.config).items():
            console.print(printable(f"{key} = {value}"))
    if best:
        caveat = "The choice was made on this same data, so expect a little less from it on new data."
    elif KINDS[rows[0].summary.task].takes_labels:
        caveat = (
            f"None is named the best: that needs the verdict 'holds', finite regions and {FEWEST} events."
        )
    else:
        caveat = "None is named the best: a choice that flags fewer events may be missing real anomalies."
    console.print(f"\n{caveat}")


def _table(rows: Sequence[Compared]) -> Table:
    kind = KINDS[rows[0].summary.task]
    names = [key.partition(".")[2] for key in rows[0].choice.settings]
    figures = ["Right" if kind.defers else "Coverage", "Worst stretch", "Worst slice", kind.short_size_name]
    figures += ["Interval score"] * kind.has_intervals
    table = Table(
        *(Column(name, overflow="fold") for name in (*names, "Verdict")),
        *(Column(name, justify="right", overflow="fold") for name in figures),
        Column("Which slice", overflow="fold"),
        box=None,
        pad_edge=False,
        header_style="underline",
    )
    for row in rows:
        own = row.measures
        shares = [
            "-" if share is None else f"{share:.1%}"
            for share in (own.coverage, own.worst_stretch, own.worst_slice)
        ]
        sizes = [*map(formatting.mean_size, (own.mean_size, own.interval_score))]
        cells = [*map(choices.shown, row.choice.settings.values()), row.verdict.grade]
        cells += [*(shares + sizes)[: len(figures)], own.worst_slice_name or "-"]
        table.add_row(*(Text(printable(cell)) for cell in cells), style="bold" if row.best else None)
    return table
