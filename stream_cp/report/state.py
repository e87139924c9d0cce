"""The contents of stored state, drawn for a terminal. `check.contents` gathers them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from stream_cp.monitoring.formatting import duration, error_rate
from stream_cp.plurals import counted
from stream_cp.report.terminal import printable

MOST_POOLS = 50
_POOL_COLUMNS = {
    "partition": "Partition",
    "variant": "Variant",
    "group": "Group",
    "label": "Class",
    "pool_size": "Scores",
    "threshold": "Threshold",
    "confidence_level": "Level",
    "status": "Status",
}
_OF_ID = {
    "pending": "its prediction waits for a label",
    "labelled": "it has had its label",
    "defaulted": "it was given labels.default",
    "expired": "its prediction expired with no label",
    "unaudited": "it is outside the audit sample",
    "left_out": "it was left out, since too many predictions waited",
    "early_label": "its label waits for the event",
    "held_label": "its label waits for labels.mature_after",
    "known_label": "its label is kept for variants still to come",
    "revisable": "its label may still be corrected",
}


def state_view(contents: Mapping[str, Any]) -> RenderableType:
    grid = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, text in _lines(contents):
        grid.add_row(name, Text(printable(text)))
    return grid if "id" in contents else Group(grid, "", *_pools(contents["pools"]))


def _lines(contents: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "id" in contents:
        yield from map(_of_id, contents["id"])
        if not contents["id"]:
            yield "Unknown", "No record with this id has come, or it ended too long ago to be remembered."
        return
    settings, ages = contents["settings"], contents["pending_ages"]
    yield "Settings", "; ".join(f"{name} = {value}" for name, value in settings.items()) or "none stored yet"
    yield "Events", f"{contents['events']:,}"
    span = duration if settings.get("time") == "timestamps" else _in_events
    aged = (
        f", aged from {span(ages['newest'])} to {span(ages['oldest'])}, median {span(ages['median'])}"
        if contents["pending"]
        else ""
    )
    yield "Waiting", counted(contents["pending"], "prediction") + aged
    if contents["early_labels"] or contents["held_labels"]:
        early = counted(contents["early_labels"], "before its event", "before their events")
        yield "Labels", f"{early}, {contents['held_labels']:,} held until labels.mature_after"
    low, high = map(error_rate, contents["error_rate_bounds"])
    yield "Verdict", f"{contents['verdict']}; the true error rate is lately between {low} and {high}"
    for finding in contents["findings"]:
        yield "", f"{finding['code']}: {finding['message']}"
    yield "Resets", ", ".join(map(repr, contents["resets"])) or "none applied"
    for name in contents["resets_due"]:
        behind = [str(each["partition"]) for each in contents["partitions"] if name in each["resets_due"]]
        partitions = "partition" if len(behind) == 1 else "partitions"
        yield "", f"{name!r} is still to be applied to {partitions} {', '.join(behind)}"


def _in_events(age: float) -> str:
    return counted(round(age), "event")


def _of_id(found: Mapping[str, Any]) -> tuple[str, str]:
    variant = f"for variant {found['variant']!r}, " if "variant" in found else ""
    details = {name: found[name] for name in ("time", "label", "region") if name in found}
    shown = f": {json.dumps(details, ensure_ascii=False)}" if details else ""
    return f"Partition {found['partition']}", f"{variant}{_OF_ID[found['state']]}{shown}"


def _pools(pools: list[dict[str, Any]]) -> Iterator[RenderableType]:
    keys = [key for key in _POOL_COLUMNS if any(key in pool for pool in pools)]
    columns = [Column(_POOL_COLUMNS[key], overflow="fold") for key in keys]
    table = Table(*columns, box=None, pad_edge=False)
    for pool in pools[:MOST_POOLS]:
        table.add_row(*(Text(printable(_cell(pool[key])) if key in pool else "-") for key in keys))
    yield table if pools else "There is no pool yet."
    if len(pools) > MOST_POOLS:
        yield f"{counted(len(pools) - MOST_POOLS, 'more pool')}: --json lists all."


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, str):
        return value
    return "infinite" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
