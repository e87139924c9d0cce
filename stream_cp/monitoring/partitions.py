"""One verdict for a job of several partitions. Each gives a brief of its own, and their counts add up.

A brief is short enough for a worker to note on its offsets, where every other worker can read it.
"""

import base64
import zlib
from collections.abc import Mapping
from math import inf
from typing import Any

import msgspec
import numpy as np

from stream_cp.counting.counts import Floats
from stream_cp.engine.stats import Stats
from stream_cp.monitoring.bounds import Bounds, Promise, Span
from stream_cp.monitoring.findings import FINDERS, Finding
from stream_cp.monitoring.findings.evidence import Evidence
from stream_cp.monitoring.verdict import ADDING_UP, Verdict, graded
from stream_cp.plurals import counted

# A broker takes 4,096 bytes of a note by default.
MOST_CHARACTERS = 2_400
# The spans in a brief, by their events in one partition. A group or a class has fewer, so that more fit.
_OF_A_STREAM, _OF_A_SLICE = 16 * 2 ** np.arange(22), np.array([128, 2_048])
_Brief = tuple[list[str], list[tuple[str | None, str, bool, bytes]], bool]


def brief(own: Verdict) -> str:
    """The codes of its findings, and as many of its promises as fit: the streams', and then the largest.

    It ends with whether all the rest are near their targets.
    """
    ranked = sorted(
        own.promises, key=lambda each: (bool(each.name), -Span(*each.spans[-1]).trials, *map(str, each[:2]))
    )
    promises = [(*each[:3], _thinned(each).astype("<f4").tobytes()) for each in ranked[:100]]
    while True:
        are_near = all(Bounds(each, 1, inf).standing == "near" for each in ranked[len(promises) :])
        packed = msgspec.msgpack.encode(([each.code for each in own.findings], promises, are_near))
        if len(text := base64.b64encode(zlib.compress(packed)).decode()) <= MOST_CHARACTERS:
            return text
        del promises[min(len(promises) * MOST_CHARACTERS // len(text), len(promises) - 1) :]


def job_verdict(
    briefs: Mapping[int, str], stats: Stats, messages: Mapping[int, Mapping[str, str]]
) -> Verdict:
    """The verdict from each partition's brief. `stats` are those of any one, and only choose the words.

    `messages` has those of the findings, by partition and code, as far as they are at hand.
    """
    read = {number: _read(text) for number, text in sorted(briefs.items())}
    parts: dict[tuple[str | None, str], list[Any]] = {}
    for _, promises, _ in read.values():
        for variant, name, adapts, spans in promises:
            rows = np.frombuffer(spans, "<f4").reshape(-1, len(Span._fields)).astype(float)
            parts.setdefault((variant, name), []).append((adapts, rows))
    seen = Evidence(stats, live=True)
    seen.slices = []
    seen.weigh(
        [
            Promise(*key, any(each[0] for each in own), _sum([each[1] for each in own]))
            for key, own in parts.items()
        ]
    )
    findings = []
    for code, (grade, find) in FINDERS.items():
        message = find(seen) if code in ADDING_UP else None
        if not message and (having := [number for number, (codes, *_) in read.items() if code in codes]):
            first = messages.get(having[0], {}).get(code, "see the log of its worker.")
            others = f" {counted(len(having) - 1, 'other partition has', 'other partitions have')} this too."
            message = f"Partition {having[0]}: {first}" + others * (len(having) > 1)
        findings += [Finding(code, grade, message)] if message else []
    found = graded(seen, findings, [])
    if found.grade == "holds" and not all(are_near for *_, are_near in read.values()):
        return found._replace(
            grade="unknown", headline="Some small group or class has too few labels to say."
        )
    return found


def _thinned(promise: Promise) -> Floats:
    """The first span of each length, and the whole. Those of all partitions then add up row by row."""
    events = Span(*promise.spans.T).events
    lengths = _OF_A_SLICE if promise.name else _OF_A_STREAM[events[-1] > _OF_A_STREAM]
    rows = np.maximum.accumulate(events).searchsorted(lengths).clip(max=len(events) - 1)
    return np.asarray(promise.spans[[*rows, -1]])


def _sum(spans: list[Floats]) -> Floats:
    """A shorter stream's longest span stands for those that it lacks."""
    longest = max(map(len, spans))
    return np.asarray(sum(np.pad(each, [(0, longest - len(each)), (0, 0)], "edge") for each in spans))


def _read(text: str) -> _Brief:
    """One that cannot be read, as from another release, says nothing, and so the job cannot hold."""
    try:
        return msgspec.msgpack.decode(zlib.decompress(base64.b64decode(text)), type=_Brief)
    except (ValueError, zlib.error):
        return [], [], False
