"""Seeded streams of both tasks: some with one fault that the verdict must find, and calm ones."""

from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cp.backtest.replay import Replay, batches
from stream_cp.config.loading import load
from stream_cp.formats.records import Message
from stream_cp.monitoring.bounds import Span
from stream_cp.monitoring.verdict import verdict

TASKS = ("regression", "classification")
CLASSES = ("low", "medium", "high", "urgent")
PLAIN = "calibration.adapt=off"


class Numbers:
    """A forecast whose errors are normal. A `strain` above 1 widens them."""

    def __init__(self, rng, count):
        self.forecasts, self._noise = rng.gamma(9, 5, count), rng.normal(size=count)
        self.strength = self.forecasts

    def relate(self, visits):
        self._noise = 0.95 * self._noise[visits] + 0.31 * self._noise[::-1]

    def records(self, strain=1.0, garbled=False):
        """The predictions, the labels and the scores. A garbled prediction is in other units."""
        errors = 3 * self._noise * strain
        predictions = self.forecasts * np.where(garbled, 60, 1)
        return predictions.tolist(), (self.forecasts + errors).tolist(), np.abs(errors)


class Classes:
    """A calibrated classifier. Under a `strain` above 1, labels follow it less."""

    def __init__(self, rng, count, sureness=2):
        self._logits, self._noise = sureness * rng.normal(size=(count, 4)), rng.gumbel(size=(count, 4))
        self.strength = softmax(self._logits).max(axis=1)

    def relate(self, visits):
        self._logits, self._noise = self._logits[visits] + 0.1 * self._logits[::-1], self._noise[visits]

    def records(self, strain=1.0, garbled=False):
        """A garbled prediction is far less sure, as when a model's best feature has failed."""
        labels = (self._logits / np.reshape(np.power(strain, 1.5), (-1, 1)) + self._noise).argmax(axis=1)
        rows = softmax(self._logits * np.where(np.reshape(garbled, (-1, 1)), 0.2, 1))
        predictions = [dict(zip(CLASSES, row, strict=True)) for row in rows.tolist()]
        return predictions, [CLASSES[each] for each in labels], 1 - rows[np.arange(len(rows)), labels]


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def model(task, rng, count):
    return {"regression": Numbers, "classification": Classes}[task](rng, count)


def records(predictions, labels, delays=15, **fields):
    """An event every ten seconds. A label comes so many events later, or never if that is past the end."""
    count = len(labels)
    due, columns = np.arange(count) + delays + 0.5, {name: list(each) for name, each in fields.items()}
    timeline = [
        (at, {"id": at, "prediction": prediction, **{name: str(each[at]) for name, each in columns.items()}})
        for at, prediction in enumerate(predictions)
    ]
    timeline += [
        (when, {"id": at, "label": labels[at]}) for at, when in enumerate(due.tolist()) if when < count
    ]
    return [fields | {"t": 1.7e9 + 10 * when} for when, fields in sorted(timeline, key=lambda each: each[0])]


def replay(task, stream, *settings):
    run = Replay(load(None, [f"task={task}", "calibration.confidence_level=0.9", "events.time=t", *settings]))
    feed(run, stream)
    return run


def feed(run, stream):
    for batch in batches(Message(msgspec.json.encode(record)) for record in stream):
        run.feed(batch)


def judge(run, live=False):
    """The grade, and each finding's message by its code."""
    found = verdict(run.operator.stats(), live=live)
    return found.grade, {finding.code: finding.message for finding in found.findings}


class Scenario(NamedTuple):
    """`make` takes a `Setting`. `finding` must be listed, and None stands for no doubt of any kind."""

    make: object
    grades: tuple[str, ...]
    finding: str | None
    settings: tuple[str, ...] = ()


class Setting:
    """What a scenario is built from. `progress` runs from 0 to 1 along the stream."""

    def __init__(self, task, seed, count):
        self.rng = np.random.default_rng([seed, TASKS.index(task)])
        self.count, self.progress = count, np.arange(count) / count
        self.model = model(task, self.rng, count)
        self.shop = self.rng.choice(["north", "south", "airport"], count, p=[0.5, 0.43, 0.07])
        scores = self.model.records()[2]
        self.hard = scores > np.quantile(scores, 0.92)

    def stream(self, strain=1.0, garbled=False, **more):
        return records(*self.model.records(strain, garbled)[:2], **more)


def _bursts(s):
    repeated = np.arange(s.count) // 10
    return records(*([column[at] for at in repeated] for column in s.model.records()[:2]))


def _shop_loses_labels(s):
    lost = (s.shop == "airport") & (s.progress > 0.5)
    return s.stream(np.where(lost, 5, 1), delays=np.where(lost, np.inf, 15), shop=s.shop)


def _new_shop_has_no_labels(s):
    new = (s.progress > 0.6) & (s.rng.random(s.count) < 0.1)
    return s.stream(np.where(new, 5, 1), delays=np.where(new, np.inf, 15), shop=np.where(new, "east", s.shop))


def _shop_goes_bad(s):
    return s.stream(np.where((s.shop == "airport") & (s.progress > 0.8), 4, 1), shop=s.shop)


def _strong_predictions_miss(s):
    return s.stream(np.where(s.model.strength > np.quantile(s.model.strength, 0.9), 6, 1))


def _bad_canary(s):
    canary = s.rng.random(s.count) < 0.05
    return s.stream(np.where(canary, 6, 1), version=np.where(canary, "new", "old"))


def _stuck(s):
    predictions, labels, _ = s.model.records()
    stuck = int(0.97 * s.count)
    return records(predictions[:stuck] + [predictions[stuck]] * (s.count - stuck), labels, s.count // 20)


_HOLDS, _BAD, _BY_SHOP = (
    ("holds",),
    ("doubtful", "broken"),
    ("events.group=shop", "calibration.fallback=true"),
)
SCENARIOS = {
    "calm": Scenario(lambda s: s.stream(), _HOLDS, None),
    "calm, in groups": Scenario(lambda s: s.stream(shop=s.shop), _HOLDS, None, _BY_SHOP),
    "calm, with slow labels": Scenario(
        lambda s: s.stream(delays=s.rng.exponential(300, s.count)), _HOLDS, None
    ),
    "calm, in bursts": Scenario(_bursts, _HOLDS, None),
    "hard cases get no label": Scenario(
        lambda s: s.stream(delays=np.where(s.hard, np.inf, 15)), _BAD, "unlabelled"
    ),
    "hard cases are labelled late": Scenario(
        lambda s: s.stream(delays=np.where(s.hard, 0.6 * s.count, 15)), _BAD, "late_misses"
    ),
    "a group loses its labels": Scenario(_shop_loses_labels, _BAD, "unlabelled", _BY_SHOP),
    "a new group has no labels": Scenario(_new_shop_has_no_labels, _BAD, "unlabelled", _BY_SHOP),
    "a small group goes bad": Scenario(_shop_goes_bad, ("broken",), "group_misses", (*_BY_SHOP, PLAIN)),
    "an input fails before labels come": Scenario(
        lambda s: s.stream(garbled=s.progress > 0.96, delays=s.count // 20), _BAD, "prediction_shift"
    ),
    "the model is stuck": Scenario(_stuck, _BAD, "prediction_shift"),
    "bad lately": Scenario(
        lambda s: s.stream(np.where(s.progress > 0.95, 1.7, 1.1 - 0.2 * s.progress)),
        ("broken",),
        "recent_misses",
        (PLAIN,),
    ),
    "strong predictions miss": Scenario(_strong_predictions_miss, ("holds", "doubtful"), "uneven"),
    "a bad canary": Scenario(_bad_canary, ("holds", "doubtful"), "uneven", ("monitor.slices=version",)),
    "adaptation overshoots": Scenario(
        lambda s: s.stream(np.exp(3 * (10 * s.progress % 1)), delays=200),
        _BAD,
        "uninformative",
        ("calibration.adapt=aci", "calibration.step=0.05"),
    ),
}


def fault_in(name, task, seed, count=20_000):
    """What is wrong with the verdict on that scenario, or None."""
    scenario = SCENARIOS[name]
    run = replay(task, scenario.make(Setting(task, seed, count)), *scenario.settings)
    grade, findings = judge(run)
    if scenario.finding is None:
        # Sets from one threshold do cover unsure predictions less often, so for them `uneven` is right.
        extra = findings.keys() - ({"uneven"} if task == "classification" else set())
        right = not extra and not run.operator.stats().tally.sum("alarms")
    else:
        right = scenario.finding in findings
    return None if right and grade in scenario.grades else (grade, findings)


DELAYS = {
    "none": lambda rng, scale, scores: np.zeros(len(scores)),
    "constant": lambda rng, scale, scores: np.full(len(scores), scale),
    "exponential": lambda rng, scale, scores: rng.exponential(scale, len(scores)),
    "lognormal": lambda rng, scale, scores: scale * rng.lognormal(0, 1, len(scores)),
    "uniform": lambda rng, scale, scores: rng.uniform(0, 2 * scale, len(scores)),
    "heavy-tailed": lambda rng, scale, scores: min(scale, 20) * (1 + rng.pareto(0.8, len(scores))),
    "nightly": lambda rng, scale, scores: 2 * scale - np.arange(len(scores)) % (2 * scale) - 1,
    "by the score": lambda rng, scale, scores: min(scale, 20) * (0.5 + scores / scores.mean()),
}
MODES = [[], [], ["smoothed=true"], ["adapt=auto"], ["adapt=off"], ["window_size=2000"], ["fallback=true"]]


class Healthy:
    """A stream with nothing wrong, whose task, length, level, delays, groups and mode vary by seed.

    One in ten has related events: visits of about five, four at a time, which share most of their noise.
    """

    def __init__(self, seed):
        rng, self.task = np.random.default_rng([seed, 2]), TASKS[seed % 2]
        self.level = level = rng.choice([0.5, 0.8, 0.9, 0.9, 0.95, 0.95, 0.99, 0.999]).item()
        count, scale = rng.choice([1_000, 3_000, 10_000, 20_000]), rng.choice([1, 20, 100, 500])
        shops = rng.zipf(1.5, count) % rng.choice([1, 1, 3, 20, 100])
        # At the highest levels, an unsure classifier's sets hold every class, which is a finding.
        made = Classes(rng, count, 2 if level < 0.99 else 12) if seed % 2 else Numbers(rng, count)
        self.is_related, self.delay = rng.random() < 0.1, rng.choice([*DELAYS]).item()
        if self.is_related:
            lanes, ends = rng.integers(4, size=count), rng.random((count, 4)) < 0.05
            visits = np.maximum.accumulate(np.where(ends, np.arange(count)[:, None], 0))[
                np.arange(count), lanes
            ]
            made.relate(visits)
            shops = shops[visits]
        predictions, labels, scores = made.records()
        self.stream = records(predictions, labels, DELAYS[self.delay](rng, scale, scores), shop=shops)
        modes = [f"calibration.{each}" for each in MODES[rng.integers(len(MODES))]]
        self.settings = [*modes, f"calibration.confidence_level={level}", "events.group=shop"]
        self.about = f"{self.task}, {count} events, {shops.max() + 1} groups, delay {self.delay} {scale}"

    def looks(self):
        """The live verdict after each 500 events, and then the file's."""
        run = replay(self.task, [], *self.settings)
        ends = [
            at
            for at, record in enumerate(self.stream)
            if "prediction" in record and record["id"] % 500 == 499
        ]
        for start, stop in pairwise([0, *ends[:-1], len(self.stream)]):
            feed(run, self.stream[start:stop])
            yield verdict(run.operator.stats(), live=True)
        yield verdict(run.operator.stats())

    def outcome(self):
        """The codes that ever lowered the grade, the last grade, and a promise's fewest expected misses."""
        looks = [*self.looks()]
        codes = {each.code for look in looks for each in look.findings if each.grade != "holds"}
        return codes, looks[-1].grade, min(Span(*each.spans[-1]).expected for each in looks[-1].promises)
