"""The verdict on a calibrator or a River estimator, and its metrics under the names that the worker uses."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import structs
from prometheus_client import REGISTRY, CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream_cp.config.schema import Calibration, Config
from stream_cp.conformal.calibrators.base import OneLabelCalibrator
from stream_cp.conformal.machines.base import ConfidenceMachine
from stream_cp.counting.tally import Tally
from stream_cp.engine.stats import Stats
from stream_cp.estimators.watching import watched
from stream_cp.estimators.wrapper import ConformalWrapper, Figures, figures_of
from stream_cp.kinds import KINDS
from stream_cp.kinds.base import Kind
from stream_cp.models.pipelines import last_step
from stream_cp.monitoring import verdict as verdicts
from stream_cp.monitoring.build_info import NAME_OF_BUILD, BuildInfo
from stream_cp.monitoring.findings import FINDERS
from stream_cp.monitoring.metrics import (
    BOUND_HELP,
    COUNTERS,
    EXPECTED_MISSES_HELP,
    FINDING_HELP,
    GAUGES,
    SIDES,
    VERDICT_HELP,
)


class _Models(Collector):
    """The jobs and the estimators that were exported to one registry."""

    def __init__(self) -> None:
        self.by_name: dict[str, Any] = {}

    def collect(self) -> Iterable[Metric]:
        exported = [*self.by_name.items()]
        families = {
            each.name: each for each in self._of_models([each for each in exported if not _is_a_job(each[1])])
        }
        for name, job in exported:
            for family in job.collect() if _is_a_job(job) else ():
                samples = [each._replace(labels={"model": name, **each.labels}) for each in family.samples]
                family.samples = []
                if family.name != NAME_OF_BUILD:
                    families.setdefault(family.name, family).samples += samples
        return families.values()

    def _of_models(self, exported: list[tuple[str, Any]]) -> Iterator[Metric]:
        models = [(name, stats_of(model)) for name, model in exported]
        for counter in ("predictions", "outcomes", "expired", "alarms"):
            meaning, labels = COUNTERS[counter]
            counts = CounterMetricFamily(f"stream_cp_{counter}", meaning, labels=["model", *labels])
            for (name, stats), values in product(models, product(*labels.values())):
                counts.add_metric([name, *values], stats.tally[counter, *values])
            yield counts
        for gauge, meaning in GAUGES.items():
            readings = GaugeMetricFamily(f"stream_cp_{gauge}", meaning, labels=["model"])
            for name, stats in models:
                readings.add_metric([name], getattr(stats, gauge))
            yield readings
        expected = CounterMetricFamily("stream_cp_expected_misses", EXPECTED_MISSES_HELP, labels=["model"])
        findings = GaugeMetricFamily("stream_cp_finding", FINDING_HELP, labels=["model", "code"])
        grades = GaugeMetricFamily("stream_cp_verdict", VERDICT_HELP, labels=["model", "grade"])
        bounds = GaugeMetricFamily("stream_cp_error_rate_bound", BOUND_HELP, labels=["model", "side"])
        for name, stats in models:
            expected.add_metric([name], stats.expected_misses)
            found = verdicts.verdict(stats, live=True)
            for code in FINDERS:
                findings.add_metric([name, code], any(each.code == code for each in found.findings))
            for grade in verdicts.GRADES:
                grades.add_metric([name, grade], grade == found.grade)
            for side, bound in zip(SIDES, found.bounds, strict=True):
                bounds.add_metric([name, side], bound)
        yield from (expected, findings, grades, bounds, *BuildInfo().collect())


_collectors: WeakKeyDictionary[CollectorRegistry, _Models] = WeakKeyDictionary()


def export_metrics(model: Any, *, name: str = "default", registry: CollectorRegistry = REGISTRY) -> None:
    """Adds a job, a calibrator or a River wrapper to a registry, under the label `model=name`.

    From now on the model keeps the statistics that its findings need. Its figures are read at each scrape,
    which may come on another thread. Exporting another model under the same name replaces the first.
    """
    if not _is_a_job(model):
        _figures(model := last_step(model))  # starts its recording
    if registry not in _collectors:
        collector = _Models()
        registry.register(collector)
        _collectors[registry] = collector
    _collectors[registry].by_name[name] = model


def verdict(model: Any) -> dict[str, Any]:
    """The `verdict`, `findings` and `error_rate_bounds` of a calibrator or a River wrapper, as in a summary.

    A model keeps the statistics for it only from the first such call, or from `export_metrics`.
    """
    return verdicts.in_brief(verdicts.verdict(stats_of(last_step(model)), live=True))


def _is_a_job(model: Any) -> bool:
    """A job collects its own metrics, which are a worker's."""
    return hasattr(type(model), "collect")


def _figures(model: Any) -> Figures:
    if isinstance(model, OneLabelCalibrator):
        return watched(model, _kind).figures()
    if isinstance(model, ConformalWrapper):
        return figures_of(model, _kind)
    raise TypeError(
        "expected a SetCalibrator, an IntervalCalibrator, a ConformalClassifier or a ConformalRegressor,"
        f" not {model}. For any other task, use a Job"
    )


def stats_of(model: Any) -> Stats:
    """The statistics of an exported estimator, in the form of an operator's.

    Sizes and the monitors' evidence are not kept, since no series or finding reads them here.
    """
    figures = _figures(model)
    snapshot = figures.recorded
    template, tally = figures.template, Tally(snapshot.tally)
    tally["labels", "joined"] = tally.sum("outcomes")
    return Stats(
        config=_config(template),
        tally=tally,
        total_size=0.0,
        expected_misses=snapshot.expected_misses,
        interval_score=None,
        pending=figures.pending,
        early_labels=0,
        held_labels=0,
        oldest_pending_id=None,
        oldest_early_id=None,
        pool_size=figures.pool_size,
        adapt=template.adapt,
        adapting_pools=figures.adapting,
        evidence={},
        confidence_level=template.level.value,
        target_error_rate=template.level.error_rate,
        class_target=template.target,
        scores_needed=template.scores_needed,
        wait=snapshot.wait,
        timed=False,
        clock_gap=0,
        latest_time=0,
        history=lambda: snapshot.history,
        hosted_model=None if figures.frozen is None else "frozen" if figures.frozen else "learning",
    )


def _config(template: ConfidenceMachine[Any]) -> Config:
    """The config that has this machine's options, with the one level that its regions state."""
    task = next(task for task, kind in KINDS.items() if isinstance(template, kind.machine_type))
    calibration = Calibration()
    for name, value in (vars(template.options) | {"confidence_level": template.level.value}).items():
        if name in Calibration.__struct_fields__:
            # The constructor would refuse a small `freeze_after`, of which an estimator only warns.
            structs.force_setattr(calibration, name, value)
    return Config(task, calibration)


def _kind(template: ConfidenceMachine[Any]) -> Kind[Any]:
    config = _config(template)
    kind = KINDS[config.task](config.by_key())
    # A config's classes are text. Only the estimator's own machine knows the level of any other class.
    kind.template = template
    return kind
