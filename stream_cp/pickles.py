"""The names by which pickles know our classes, so that a class is free to move.

Every pickle names this module, and a function of it. Those names, and each class's, can never change.
"""

import copyreg
from importlib import import_module
from typing import Any, TypeVar

ClassT = TypeVar("ClassT", bound=type[Any])

# The module of each class that pickles name, unless `stream_cp` exports it.
_MODULES = {
    "AnomalyResult": "conformal.machines.anomalies",
    "Decision": "conformal.machines.decisions",
    "MultiLabelSet": "conformal.machines.multilabel",
    "PredictiveDistribution": "conformal.calibrators.distributions",
    "IntervalBatch": "conformal.arrays.intervals",
    "SetBatch": "conformal.arrays.sets",
    "CappedSoftmax": "models.robust",
    "Standardised": "models.robust",
    "Winsorised": "models.robust",
    "WithScale": "models.scaled",
}


def class_named(name: str) -> Any:
    return getattr(import_module(f"stream_cp.{_MODULES[name]}" if name in _MODULES else "stream_cp"), name)


def new(name: str) -> Any:
    """An instance with no state yet."""
    cls = class_named(name)
    return cls.__new__(cls)


def make(name: str, *fields: Any) -> Any:
    """A region, from its fields."""
    return class_named(name)(*fields)


def make_by_keywords(name: str, fields: dict[str, Any]) -> Any:
    return class_named(name)(**fields)


def by_name(cls: ClassT) -> ClassT:
    """Makes pickles name this class without its module. A subclass is pickled in the usual way."""
    copyreg.pickle(cls, _reduce)
    return cls


def _reduce(instance: Any) -> tuple[Any, ...]:
    cls, reduced = type(instance), instance.__reduce_ex__(2)
    if reduced[0] is cls:
        return make, (cls.__name__, *reduced[1])
    return new, (cls.__name__,), *reduced[2:]
