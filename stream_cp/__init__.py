"""A guaranteed error rate on any model's predictions, on a live stream."""

from importlib import import_module
from typing import TYPE_CHECKING

from stream_cp.conformal.arrays.intervals import PredictionIntervals
from stream_cp.conformal.arrays.sets import PredictionSets
from stream_cp.conformal.calibrators.anomalies import AnomalyCalibrator
from stream_cp.conformal.calibrators.decisions import DecisionCalibrator
from stream_cp.conformal.calibrators.intervals import IntervalCalibrator
from stream_cp.conformal.calibrators.multilabel import MultiLabelCalibrator
from stream_cp.conformal.calibrators.sets import SetCalibrator
from stream_cp.conformal.machines.intervals import PredictionInterval
from stream_cp.conformal.machines.sets import PredictionSet
from stream_cp.migrations import old_names

__version__ = "0.2.0"

__all__ = [
    "AnomalyCalibrator",
    "ConformalAnomalyFilter",
    "ConformalClassifier",
    "ConformalForecaster",
    "ConformalRegressor",
    "Coverage",
    "DecisionCalibrator",
    "EmptyRate",
    "IntervalCalibrator",
    "Job",
    "MultiLabelCalibrator",
    "PredictionInterval",
    "PredictionIntervals",
    "PredictionSet",
    "PredictionSets",
    "RegionSize",
    "SetCalibrator",
    "TransductiveClassifier",
    "UncertainRate",
    "compare",
    "export_metrics",
    "replay",
    "verdict",
    "with_regions",
]

old_names.install()

# These modules are slow to load, mostly for River's sake. Whoever needs only a calibrator does not wait.
_ON_FIRST_USE = {
    "ConformalAnomalyFilter": "estimators.anomaly_filter",
    "ConformalForecaster": "estimators.forecaster",
    "ConformalClassifier": "estimators.classifier",
    "ConformalRegressor": "estimators.regressor",
    "TransductiveClassifier": "estimators.transductive",
    "Job": "job.api",
    "compare": "backtest.api",
    "replay": "backtest.api",
    "export_metrics": "monitoring.embedded",
    "verdict": "monitoring.embedded",
    **dict.fromkeys(
        ["Coverage", "EmptyRate", "RegionSize", "UncertainRate", "with_regions"], "estimators.evaluation"
    ),
}

if TYPE_CHECKING:
    from stream_cp.backtest.api import compare, replay
    from stream_cp.estimators.anomaly_filter import ConformalAnomalyFilter
    from stream_cp.estimators.classifier import ConformalClassifier
    from stream_cp.estimators.evaluation import Coverage, EmptyRate, RegionSize, UncertainRate, with_regions
    from stream_cp.estimators.forecaster import ConformalForecaster
    from stream_cp.estimators.regressor import ConformalRegressor
    from stream_cp.estimators.transductive import TransductiveClassifier
    from stream_cp.job.api import Job
    from stream_cp.monitoring.embedded import export_metrics, verdict
else:

    def __getattr__(name):
        if name == "spark":
            return import_module("stream_cp.spark")
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"stream_cp.{_ON_FIRST_USE[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
