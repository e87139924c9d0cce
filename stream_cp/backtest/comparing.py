"""Replays one input under several choices of settings, and picks the best that holds."""

from collections.abc import Sequence
from math import inf
from typing import Any

import msgspec

from stream_cp.backtest.choices import Choice, described
from stream_cp.backtest.event_table import Numbering
from stream_cp.backtest.io.inputs import Data, Inputs
from stream_cp.backtest.measures import FEWEST, Measured, Measures, measure
from stream_cp.backtest.notices import Notices, Say, announce
from stream_cp.backtest.replay import Replay, operator_for_a_file
from stream_cp.backtest.running import Run, play
from stream_cp.config.schema import Config
from stream_cp.engine.following import can_share_a_join
from stream_cp.errors import RunError
from stream_cp.monitoring.summary import Summary
from stream_cp.monitoring.verdict import Verdict, as_dict, verdict
from stream_cp.plurals import counted


class Compared(msgspec.Struct, frozen=True):
    """How one choice did. Its summary and its verdict are on all of its events, as from `replay`."""

    choice: Choice
    summary: Summary
    verdict: Verdict
    measures: Measures
    best: bool = False

    @property
    def cost(self) -> float:
        """What the best choice has least of: the interval score, or else the mean size or share deferred."""
        if self.summary.acted is not None:
            return 1 - self.measures.mean_size if self.measures.mean_size else inf
        costs = (self.measures.interval_score, self.measures.mean_size, inf)
        return next(cost for cost in costs if cost is not None)

    def as_dict(self) -> dict[str, Any]:
        """Its object in `compare --json`."""
        own = {"settings": self.choice.settings, "best": self.best}
        return own | as_dict(self.summary, self.verdict) | {"compared": msgspec.structs.asdict(self.measures)}


def compare(data: Data, choices: Sequence[Choice], delay: int, say: Say) -> list[Compared]:
    said: set[str] = set()

    def say_once(text: str) -> None:
        if text not in said:
            said.add(text)
            say(text)

    with Inputs(data, [choice.config for choice in choices]) as inputs:
        announce(inputs, delay, say)
        operators, tables = [], []
        replays: dict[str, tuple[Replay, list[Run]]] = {}
        joins: dict[object, tuple[Run, Numbering]] = {}
        for config in inputs.configs:
            if (reading := _how_it_reads(config)) in replays:
                operator = operator_for_a_file(config)
            else:
                replays[reading] = Replay(config, delay), []
                operator = replays[reading][0].operator
            operator.share_memory(1 if config.labels.max_bytes else len(inputs.configs))
            inputs.callback(operator.storage.close)
            operators.append(operator)
            if (join := (reading, repr(config.labels)) if can_share_a_join(operator) else operator) in joins:
                run, numbering = joins[join]
                tables.append(Measured(operator, numbering))
                run.add(operator, [tables[-1].add])
            else:
                tables.append(Measured(operator, numbering := Numbering(config)))
                run = Run(operator, Notices(operator, say_once), [numbering.add, tables[-1].add])
                joins[join] = run, numbering
                replays[reading][1].append(run)
        play(inputs, [*replays.values()])
        stats = [operator.stats() for operator in operators]
    if not any(tables):
        raise RunError(f"{inputs.events.name} has no usable event")
    rows = [*map(Compared, choices, map(Summary.of, stats), map(verdict, stats), measure(tables))]
    common, coldest = rows[0].measures.events, min(rows, key=lambda row: row.summary.judged)
    if common < max(row.summary.judged for row in rows) / 2:
        say(
            f"only {counted(common, 'event is', 'events are')} compared, since"
            f" {described(coldest.choice.settings)} has few labels after its warm-up: leave it out to compare"
            " the others on more"
        )
    # Without labels, nothing tells whether fewer flags are better or have missed anomalies.
    return _with_best(rows) if common >= FEWEST and operators[0].kind.takes_labels else rows


def _how_it_reads(config: Config) -> str:
    """Choices that are alike in this have the same records in the same order, so one replay serves them."""
    changed = config.changed_keys(
        "events.",
        "model.",
        "monitor.slices",
        "calibration.score",
        "calibration.sharpen",
        "labels.max_settled",
    )
    return repr(changed)


def _with_best(rows: list[Compared]) -> list[Compared]:
    """The rows, with the best marked.

    A lower level always gives smaller regions, so each level has its own best. Ties go to the first that can
    adapt: on calm data "off" ties with the default, and would only lose its guard against drift.
    """
    best: dict[str, Compared] = {}
    for row in sorted(rows, key=lambda row: (row.cost, row.choice.config.calibration.adapt == "off")):
        if row.verdict.nearly_holds and row.cost < inf:
            best.setdefault(repr(row.choice.config.calibration.confidence_level), row)
    return [msgspec.structs.replace(row, best=any(row is each for each in best.values())) for row in rows]


def as_columns(rows: Sequence[Compared]) -> dict[str, list[Any]]:
    """The table that `stream_cp.compare` returns."""
    records = [
        row.choice.settings
        | {"verdict": row.verdict.grade, **msgspec.structs.asdict(row.measures), "best": row.best}
        | {"findings": ", ".join(finding.code for finding in row.verdict.findings)}
        for row in rows
    ]
    return {name: [record[name] for record in records] for name in records[0]}
