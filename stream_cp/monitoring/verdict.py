"""The verdict on a stream: whether its guarantee holds, and what was found. Every view shows this one."""

from typing import Any, NamedTuple

import msgspec

from stream_cp.engine.stats import Stats
from stream_cp.monitoring import formatting, notes
from stream_cp.monitoring.bounds import Bounds, Promise
from stream_cp.monitoring.findings import FINDERS, Finding, Grade
from stream_cp.monitoring.findings.evidence import Evidence
from stream_cp.monitoring.summary import Summary

# From the worst to the best.
GRADES = ("broken", "doubtful", "unknown", "holds")
# The grades that `--fail-on` takes.
FAIL_ON = ("doubtful", "broken")

_IN_DOUBT = "The guarantee is in doubt: do not rely on the {rate} until these findings are explained."
# The findings that follow from the bounds alone.
ADDING_UP = ("misses", "recent_misses", "group_misses")
# With variants, these are about the whole job, and the rest about each variant.
_OF_THE_JOB = (*ADDING_UP, "lost_records", "idle")


class Verdict(NamedTuple):
    """A stream's grade, and the reasons for it.

    `findings` has the worst first. `notes` are lesser remarks, which change no grade. `bounds` are the least
    and the greatest that the true error rate can be lately, and `promises` what they follow from.
    """

    grade: Grade
    headline: str
    findings: list[Finding]
    notes: list[str]
    bounds: tuple[float, float]
    promises: list[Promise]
    # Whether it holds, or would if some group or class had had more labels.
    nearly_holds: bool

    def is_at_least(self, grade: str) -> bool:
        """Whether it is as bad as that grade, or worse."""
        return GRADES.index(self.grade) <= GRADES.index(grade)


def verdict(stats: Stats, *, live: bool = False, idle_seconds: float = 0, partitions: int = 1) -> Verdict:
    """The verdict on these statistics. `Evidence` describes the options.

    A file is judged as a whole. A `live` stream has no end, so there a doubt clears once its cause has.
    Each variant is judged alone: their misses on one event are not independent, so they do not add up.
    """
    seen = Evidence(stats, live=live, idle_seconds=idle_seconds, partitions=partitions)
    parts: dict[Any, Evidence] = {
        name: Evidence(own, live=live, partitions=partitions) for name, own in stats.variants.items()
    }
    if parts:
        seen.weigh(
            [each.promise._replace(variant=name) for name in parts for each in parts[name].bounds], partitions
        )
    findings = []
    for code, (grade, find) in FINDERS.items():
        if parts and code not in _OF_THE_JOB:
            message = " ".join(_about(name, found) for name in parts if (found := find(parts[name])))
        else:
            message = find(seen) or ""
        findings += [Finding(code, grade, message)] * bool(message)
    alone: dict[Any, Evidence] = parts or {None: seen}
    codes = {each.code for each in findings}
    remarks = [_about(name, note) for name, own in alone.items() for note in notes.of(own, codes)]
    if len(parts) > 1 and not seen.summary.comparisons and all(own.summary.judged for own in parts.values()):
        remarks.append(notes.NOT_COMPARED)
    unjudged = [_about(name, why) for name, own in alone.items() if (why := notes.why_unjudged(own))]
    return graded(seen, findings, remarks, " ".join(unjudged))


def graded(seen: Evidence, findings: list[Finding], remarks: list[str], unjudged: str = "") -> Verdict:
    """The verdict that follows from the findings and the bounds. `unjudged` says why there is no rate."""
    wording, in_the_open = seen.wording, [each for each in seen.bounds if each.standing != "near"]
    is_unknown = unjudged or in_the_open or not seen.bounds
    grade = min([each.grade for each in findings] + ["unknown" if is_unknown else "holds"], key=GRADES.index)
    ends = [each.ends() for each in seen.streams] or [(0.0, 1.0)]
    low, high = max(each[0] for each in ends), max(each[1] for each in ends)
    if grade in FAIL_ON:
        headline = wording.broken if grade == "broken" else _IN_DOUBT.format(rate=wording.rate)
        remarks = [*filter(None, [unjudged]), *remarks]
    elif is_unknown:
        headline = unjudged or (_why_unknown(seen, in_the_open[0]) if in_the_open else notes.NO_EVENT)
    else:
        headline = f"The {wording.rate} is on target: lately it is {_between(low, high)}."
    are_few = all(each.promise.name and each.standing == "open" for each in in_the_open)
    nearly_holds = bool(grade not in FAIL_ON and seen.bounds and are_few and not unjudged)
    return Verdict(
        grade, headline, findings, remarks, (low, high), [each.promise for each in seen.bounds], nearly_holds
    )


def as_dict(summary: Summary, judged: Verdict) -> dict[str, Any]:
    """The object that `--json` prints."""
    return {**in_brief(judged), **msgspec.to_builtins(summary)}


def in_brief(judged: Verdict) -> dict[str, Any]:
    findings = [{"code": finding.code, "message": finding.message} for finding in judged.findings]
    return {"verdict": judged.grade, "findings": findings, "error_rate_bounds": [*judged.bounds]}


def _why_unknown(seen: Evidence, bounds: Bounds) -> str:
    name, noun = bounds.promise.name, "labels" if seen.kind.takes_labels else "events"
    rate = f"the {seen.wording.rate}{name and f' for {name}'} could be {_between(*bounds.ends())}"
    if doubt := bounds.doubt:
        cause = (
            f"Too soon to say: it was {doubt.error_rate:.1%} over the latest {doubt.trials:,.0f} {noun}, so"
        )
    elif bounds.lately.spread > 2 * bounds.lately.trials:
        cause = f"Too few {noun} to say, since misses come in runs:"
    else:
        cause = f"Too few {noun} to say: after {bounds.lately.trials:,.0f} distinct ones,"
    return _about(bounds.promise.variant, f"{cause} {rate}.")


def _between(low: float, high: float) -> str:
    return f"between {formatting.error_rate(low)} and {formatting.error_rate(high)}"


def _about(variant: str | None, text: str) -> str:
    return text if variant is None else f"Variant {variant!r}: {text}"
