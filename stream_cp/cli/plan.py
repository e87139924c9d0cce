"""`stream-cp plan`: how many labels a wanted guarantee needs."""

import json
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Annotated

from msgspec import to_builtins
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from typer import Option

from stream_cp.check.footprint import DISK_ADVISED_BYTES, Footprint
from stream_cp.cli.options import AsJson, ConfidenceLevel
from stream_cp.cli.reporting import prose_console
from stream_cp.cli.requirements import Requirements, Workload, requirements
from stream_cp.config.durations import span
from stream_cp.config.schema import MAX_VARIANTS, Calibration, Labels
from stream_cp.conformal.rule import Level
from stream_cp.conformal.values import as_share
from stream_cp.errors import UsageError
from stream_cp.monitoring.formatting import duration
from stream_cp.plurals import counted


def plan(
    confidence_level: ConfidenceLevel = None,
    tolerance: Annotated[
        float,
        Option(
            metavar="SHARE", help="How far coverage may be from the level, and the rise in errors to detect."
        ),
    ] = 0.01,
    risk: Annotated[
        float, Option(metavar="SHARE", help="The accepted chance that a planned count is too low.")
    ] = 0.05,
    rarest_share: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of the rarest class, to plan for calibration.by_label."),
    ] = None,
    audit_fraction: Annotated[
        float, Option(metavar="SHARE", help="The share of events that are sampled to get a label.")
    ] = 1.0,
    partitions: Annotated[
        int, Option(metavar="N", help="The Kafka partitions. Each is calibrated separately.")
    ] = 1,
    event_rate: Annotated[
        float | None, Option(metavar="N", help="Events a second, over all partitions.")
    ] = None,
    label_delay: Annotated[
        str, Option(metavar="DURATION", help="How late labels come, as in 90s, 12h or 7d.")
    ] = "0s",
    mature: Annotated[
        bool, Option("--mature", help="Hold every label for --label-delay, as labels.mature_after does.")
    ] = False,
    revise_within: Annotated[
        str, Option(metavar="DURATION", help="How long a label can be corrected.")
    ] = "0s",
    variants: Annotated[int, Option(metavar="N", help="How many models predict each event.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Work out how many labels a guarantee needs.

    Also tells how long they take to come, and how large the state gets.
    """
    try:
        level = Level(0.95 if confidence_level is None else confidence_level)
        delay, within = _seconds("--label-delay", label_delay), _seconds("--revise-within", revise_within)
        workload = Workload(
            rarest_share, audit_fraction, partitions, event_rate, delay, mature, within, variants
        )
        margin = as_share(tolerance, "--tolerance")
        _check_ranges(level, margin, workload)
        figures = requirements(level, margin, as_share(risk, "--risk"), workload)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if as_json:
        print(json.dumps(to_builtins(figures)))
    else:
        console = prose_console()
        console.print(_table(figures, level, tolerance, workload), "")
        console.print(*_notes(figures, risk, workload), sep="\n")
    for warning in _warnings(figures, workload):
        Console(stderr=True, highlight=False).print(warning)


def _seconds(flag: str, delay: str) -> float:
    """Reads a duration. Unlike one in a config, it may be zero."""
    return 0.0 if re.fullmatch(r"0+(\.0*)? *(ms|[smhdw])?", delay) else span(flag, delay, timed=True)


def _check_ranges(level: Level, tolerance: Fraction, workload: Workload) -> None:
    if tolerance + level.exact_error_rate >= 1:
        raise UsageError(f"--tolerance must be below the confidence level, {level.value}")
    if workload.rarest_share is not None and not 0 < workload.rarest_share <= 0.5:
        raise UsageError(f"--rarest-share must be above 0 and at most 0.5, not {workload.rarest_share}")
    if not 0 < workload.audit_fraction <= 1:
        raise UsageError(f"--audit-fraction must be above 0 and at most 1, not {workload.audit_fraction}")
    if not 1 <= workload.partitions <= 10**6:
        raise UsageError(f"--partitions must be from 1 to a million, not {workload.partitions}")
    if workload.event_rate is not None and not 1e-12 <= workload.event_rate <= 1e12:
        raise UsageError(f"--event-rate must be from 1e-12 to 1e12 a second, not {workload.event_rate}")
    if workload.label_delay > 1e12:
        raise UsageError("--label-delay must be at most 1e12 seconds")
    if workload.label_delay and workload.event_rate is None:
        raise UsageError("--label-delay needs --event-rate, to tell how many predictions wait")
    if workload.matures and not workload.label_delay:
        raise UsageError("--mature needs --label-delay, the age at which labels count")
    if workload.revise_within > 1e12:
        raise UsageError("--revise-within must be at most 1e12 seconds")
    if workload.revise_within and workload.event_rate is None:
        raise UsageError("--revise-within needs --event-rate, to tell how many labels are kept")
    if not 1 <= workload.variants <= MAX_VARIANTS:
        raise UsageError(f"--variants must be from 1 to {MAX_VARIANTS}, not {workload.variants}")


def _table(figures: Requirements, level: Level, tolerance: float, workload: Workload) -> Table:
    target = level.error_rate
    goals = {
        "A first finite region": figures.first_region,
        "The same with pac_risk": figures.first_pac_region,
        f"Coverage within {_percent(level.value)} ± {_percent(tolerance)}": figures.coverage,
        f"Telling {_percent(target + tolerance)} errors from {_percent(target)}": figures.notice,
    }
    table = Table("Goal", box=None, pad_edge=False, header_style="underline")
    for heading in ["Labels", "Events", *["Time"] * bool(workload.event_rate)]:
        table.add_column(heading, justify="right")
    for goal, required in goals.items():
        time = [] if required.seconds is None else [duration(required.seconds)]
        table.add_row(goal, f"{required.labels:,}", f"{required.events:,}", *time)
    return table


def _notes(figures: Requirements, risk: float, workload: Workload) -> Iterator[str]:
    whose = "the rarest class's pool" if workload.rarest_share else "the pool"
    yield f"Labels: how many {whose}{' of each partition' * (workload.partitions > 1)} must hold."
    yield f"The last row counts from the end of warm-up{', over all partitions' * (workload.partitions > 1)}."
    yield "Events: how many the stream must bring for that."
    yield f"A pool's labels fall short with a chance of at most {_percent(risk)}, and so do the events.\n"
    yield f"State in all, for two classes and {counted(figures.pending, 'waiting prediction')}:"
    yield f"  {_sizes(figures.state)} once coverage is within the tolerance"
    yield f"  {_sizes(figures.full_state)} once every pool is full"
    if figures.pending:
        disk, saved = figures.full_state.disk_bytes / 1e6, figures.waiting_state.memory_bytes / 1e6
        yield f"  state.directory would need {disk:,.0f} MB of disk, and take {saved:,.0f} MB out of memory"
    if workload.event_rate is None:
        yield "Give --event-rate and --label-delay for the time, and for the predictions that wait."


def _warnings(figures: Requirements, workload: Workload) -> Iterator[str]:
    """The default limits of the config that this workload would exceed."""
    labels, waiting = Labels(), figures.pending // (workload.partitions * workload.variants)
    if waiting > labels.max_pending:
        yield f"Raise labels.max_pending above {waiting:,}, or predictions expire before their labels come."
    revisable = (
        (workload.event_rate or 0) * workload.audit_fraction * workload.revise_within / workload.partitions
    )
    if revisable > labels.max_pending:
        yield f"Raise labels.max_pending above {revisable:,.0f}, or labels cannot be corrected for that long."
    if workload.label_delay > span("wait", labels.wait, timed=True):
        yield f"Raise labels.wait from {labels.wait}, or predictions expire before their labels come."
    if figures.waiting_state.memory_bytes > DISK_ADVISED_BYTES:
        disk, memory = decimal(figures.full_state.disk_bytes), decimal(figures.waiting_state.memory_bytes)
        yield f"Set state.directory, with {disk} of disk in all, or what waits takes {memory} of memory."
    if figures.coverage.labels > Calibration().freeze_after:
        yield f"Raise calibration.freeze_after to {figures.coverage.labels:,}, or pools stop short of it."


def _percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def _sizes(state: Footprint) -> str:
    return f"{state.stored_bytes / 1e6:,.0f} MB stored and {state.memory_bytes / 1e6:,.0f} MB in memory"
