"""The lines that `stream-cp check` prints: whether a config would work, judged from a sample of each topic.

It checks that records decode, that labels find their events in time and on the same partition, and that
labels fit their predictions. size_findings.py adds the lines on the size of the state.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from statistics import median
from typing import Any, NamedTuple

from msgspec import structs

from stream_cp.check import Finding, Grade
from stream_cp.check.sample import Sample
from stream_cp.check.size_findings import size_findings
from stream_cp.check.sizing import estimate_pending
from stream_cp.check.warm_up import warm_up
from stream_cp.config import rules
from stream_cp.config.schema import Config, Labels, Monitor
from stream_cp.engine.operator import Operator
from stream_cp.formats.codec import Decoded
from stream_cp.formats.outputs import DeadLetter
from stream_cp.formats.records import Record, Served
from stream_cp.monitoring.formatting import duration
from stream_cp.plurals import counted

# A finding warns, and does not fail, if at most this share of the records is rejected, late or misplaced.
TOLERATED_SHARE = 0.05
FAULTS_SHOWN = 5
PAIRS_TRIED = 1_000
# Fewer labels than this may be of one class by chance.
FEWEST_LABELS = 10


class Arrival(NamedTuple):
    """When, and on which partition, the first event or label with this id came."""

    id: str
    time: float
    partition: int


def findings(config: Config, samples: Sequence[Sample]) -> Iterator[Finding]:
    """All findings, in the order that they are printed. The events topic's sample comes first."""
    operator = Operator(config, timed=True)
    yield from (Finding("warn", "config", notice) for notice in rules.idle_settings(config, timed=True))
    takes_labels = operator.kind.takes_labels
    events: dict[str, Arrival] = {}
    labels: dict[str, Arrival] = {}
    decoded_events: list[Record] = []
    decoded_labels: dict[str, Record] = {}
    decoded: list[Record] = []
    for sample in samples:
        records = operator.decode([message for _, message in sample.messages])
        yield from _check_decoding(sample, records, takes_labels=takes_labels)
        for (partition, _), record in zip(sample.messages, records, strict=True):
            if not isinstance(record, Record):
                continue
            decoded.append(record)
            arrival = Arrival(record.id, record.time or 0, partition)
            if record.is_event:
                events.setdefault(record.id, arrival)
                decoded_events.append(record)
            if record.label is not None:
                labels.setdefault(record.id, arrival)
                decoded_labels.setdefault(record.id, record)

    if config.labels.revise_within is None and any(record.may_correct for record in decoded):
        Operator(config, timed=True).apply(decoded)  # raises where an update would stop a worker
    pairs = [(events[id], label) for id, label in labels.items() if id in events]
    delays = {event.id: max(label.time - event.time, 0) for event, label in pairs}
    if events and takes_labels:
        yield _check_join(events, labels, [*delays.values()], operator.tables.wait, whole=samples[0].whole)
        labelled = [(event, decoded_labels[event.id]) for event in decoded_events if event.id in labels]
        yield from _check_labels(config, labelled)
        yield from _check_default(operator, decoded_events, [*decoded_labels.values()])
    if events:
        yield from _check_variants(config, decoded_events)
        yield from _check_thresholds(config, decoded_events)
    yield from _check_partitions(config, samples, pairs)
    if events and takes_labels:
        # Leave out events from before the labels' sample: they could look unlabelled when they are not.
        since = -inf if samples[-1].whole else min((label.time for label in labels.values()), default=inf)
        recent = [event for event in decoded_events if (event.time or 0) >= since]
        can_estimate = recent and (pairs or all(sample.whole for sample in samples))
        tasks = samples[0].partitions
        size = estimate_pending(operator, recent, delays, tasks) if can_estimate else None
        yield from size_findings(size, tasks, config)
        if size and labelled:
            yield warm_up(operator, size, labelled, median(delays.values()), tasks)


def _prediction(event: Record) -> Any:
    return event.input.prediction if type(event.input) is Served else event.input


def _some_of(some: int, among: int, noun: str, singular: str, plural: str) -> str:
    """A part of a count, with the verb that fits.

    >>> _some_of(1, 20, "label", "is", "are"), _some_of(2, 20, "label", "is", "are")
    ('1 of 20 labels is', '2 of 20 labels are')
    """
    return f"{some:,} of {counted(among, noun)} {singular if 1 in (some, among) else plural}"


def _grade(bad: int, among: int) -> Grade:
    return "ok" if not bad else "warn" if bad <= TOLERATED_SHARE * among else "fail"


def _check_decoding(sample: Sample, records: Sequence[Decoded], *, takes_labels: bool) -> Iterator[Finding]:
    if not records:
        yield Finding("warn", "Records", f"Topic {sample.topic} gave no record, so nothing in it is checked.")
        return
    faults: dict[str, list[DeadLetter]] = defaultdict(list)
    for record in records:
        if isinstance(record, DeadLetter):  # grouped by reason, but each missing path apart
            faults[record.error if record.reason == "missing_field" else record.reason].append(record)
    are_events = [record.is_event for record in records if isinstance(record, Record)]
    events, labels, bad = are_events.count(True), are_events.count(False), sum(map(len, faults.values()))
    grade, every = _grade(bad, len(records)), "all" if len(records) > 1 else "the"
    read = f"Of {every if sample.whole else 'the newest'} {len(records):,} in {sample.topic}"
    counts = [counted(events, "event"), *[counted(labels, "label")] * takes_labels, f"{bad:,} rejected"]
    yield Finding(grade, "Records", f"{read}: {', '.join(counts)}.")
    for letters in sorted(faults.values(), key=len, reverse=True)[:FAULTS_SHOWN]:
        yield Finding(
            grade, "", f"{len(letters):,} like this, at {letters[0].source.place}: {letters[0].error}"
        )
    if not events and not bad and not sample.messages[0][1].on_labels_topic:
        yield Finding(
            "fail", "", "None is an event: check events.prediction, or events.features with a model."
        )


def _check_join(
    events: dict[str, Arrival],
    labels: dict[str, Arrival],
    delays: Sequence[float],
    wait: float,
    *,
    whole: bool,
) -> Finding:
    if not labels:
        return Finding("warn", "Join", "No label was found. Without labels, regions never leave warming_up.")
    # In a partial sample only the later labels count: an early one's event may be older than the sample.
    middle = median(event.time for event in events.values())
    tried = [label for label in labels.values() if whole or label.time >= middle] or list(labels.values())
    matched = [label for label in tried if label.id in events]
    late = sum(label.time - events[label.id].time > wait for label in matched)
    text = _some_of(len(matched) - late, len(tried), "label", "has its", "have their") + " event in time"
    text += f"; the median delay is {duration(median(delays))}." if delays else "."
    if late:
        text += f" {late:,} came after labels.wait."
    if unmatched := next((label for label in tried if label.id not in events), None):
        text += f" Label {unmatched.id!r} has none; an event's id looks like {next(iter(events))!r}."
        text += "" if whole else " Its event may be older than the sample: try more --records."
    if len(matched) - late >= (1 - TOLERATED_SHARE) * len(tried):
        return Finding("ok", "Join", text)
    return Finding(
        "fail" if (whole and not matched) or late > TOLERATED_SHARE * len(tried) else "warn", "Join", text
    )


def _check_labels(config: Config, pairs: Sequence[tuple[Record, Record]]) -> Iterator[Finding]:
    """Runs pairs through an operator, since some faults show only when a label meets its prediction."""
    # Without times nothing expires, and there can be no slice by the hour.
    plain = structs.replace(config, labels=Labels(revise_within=0), monitor=Monitor())
    operator = Operator(plain, timed=False)
    tried = pairs[-PAIRS_TRIED:]
    results = operator.apply([structs.replace(event, label=label.label) for event, label in tried])
    if letters := [letter for letter in results.dead_letters if letter.reason != "bad_variant"]:
        text = f"{len(letters):,} of {counted(len(tried), 'pair')} would be rejected: {letters[0].error}"
        yield Finding(_grade(len(letters), len(tried)), "Labels", text)
    elif operator.stats().tally["unpredicted_labels",] > len(tried) / 2:
        yield Finding("fail", "Labels", "Most are of a class that their prediction does not mention.")


def _check_default(
    operator: Operator, events: Sequence[Record], labels: Sequence[Record]
) -> Iterator[Finding]:
    """Whether the default label fits the predictions or, if there is none, whether one seems to be needed."""
    config = operator.config
    if config.labels.default is not None:
        default = structs.replace(events[0], label=operator.kind.read_label(config.labels.default))
        for finding in _check_labels(config, [(event, default) for event in events]):
            yield Finding(finding.grade, "Default", f"With labels.default as their label: {finding.text}")
        return
    if (
        not operator.kind.label_is_a_class
        or not FEWEST_LABELS <= len(labels) < len({each.id for each in events}) / 2
    ):
        return
    [(name, count)] = Counter(label.label for label in labels).most_common(1)
    # For a hosted model the input is features, and nothing tells which class is the usual one.
    favoured = (
        0 if operator.model else sum(_prediction(each).get(name, 0) > 0.5 for each in events) / len(events)
    )
    if count >= (1 - 2 * TOLERATED_SHARE) * len(labels) and favoured < 0.75:
        yield Finding(
            "warn",
            "Labels",
            f"{count:,} of {len(labels):,} are {name!r}, and most events have none, so only that class would"
            " be calibrated. If an event with no label is of another class, set labels.default to it, and"
            " labels.mature_after and labels.wait to the longest delay.",
        )


def _check_variants(config: Config, events: Sequence[Record]) -> Iterator[Finding]:
    if not config.events.variant:
        if (repeats := len(events) - len({event.id for event in events})) > len(events) / 4:
            repeating = _some_of(repeats, len(events), "event", "repeats", "repeat")
            text = f"{repeating} an id, and would get no region."
            yield Finding(
                "warn", "Variants", f"{text} If several models score one event, set events.variant."
            )
        return
    counts, most = Counter(event.variant for event in events), config.events.max_variants
    text = ", ".join(
        f"{name!r} has {counted(count, 'event')}" for name, count in counts.most_common(FAULTS_SHOWN)
    )
    if len(counts) > most:
        too_many = f"There are {len(counts):,}, but events.max_variants is {most}"
        yield Finding("fail", "Variants", f"{too_many}: {text}. Raise it, or check events.variant.")
    else:
        yield Finding("ok", "Variants", f"{text}{', and there are more' * (len(counts) > FAULTS_SHOWN)}.")


def _check_thresholds(config: Config, events: Sequence[Record]) -> Iterator[Finding]:
    if path := config.events.threshold:
        served = sum(type(event.input) is Served for event in events)
        text = (
            f"{_some_of(served, len(events), 'event', 'has', 'have')} the field {path!r} of events.threshold."
        )
        rest = " The rest are judged by the worker's own regions." * (served < len(events))
        yield Finding("ok" if served else "warn", "Thresholds", text + rest)


def _check_partitions(
    config: Config, samples: Sequence[Sample], pairs: Sequence[tuple[Arrival, Arrival]]
) -> Iterator[Finding]:
    remedy = "Set kafka.repartition = true."
    if config.kafka.repartition:
        yield Finding("ok", "Partitions", "kafka.repartition brings each id's records together.")
    elif apart := sum(event.partition != label.partition for event, label in pairs):
        text = f"{_some_of(apart, len(pairs), 'label', 'is', 'are')} on another partition than the event"
        yield Finding(_grade(apart, len(pairs)), "Partitions", f"{text}, and cannot be joined. {remedy}")
    elif len(pairs) == 1:
        yield Finding("ok", "Partitions", "The one label with an event is on its partition.")
    elif pairs:
        yield Finding("ok", "Partitions", f"All {len(pairs):,} labels with an event are on its partition.")
    elif len(samples) > 1 and samples[0].partitions > 1:
        yield Finding("warn", "Partitions", "Not checked: no label of the sample has its event in it.")
