"""The kinds of answer, one module each. The config's `task` names one."""

from typing import Any

from stream_cp.kinds.anomalies import Anomalies
from stream_cp.kinds.base import Kind
from stream_cp.kinds.decisions import Decisions
from stream_cp.kinds.intervals import Intervals
from stream_cp.kinds.multilabel import MultiLabelSets
from stream_cp.kinds.sets import Sets

KINDS: dict[str, type[Kind[Any]]] = {
    "classification": Sets,
    "regression": Intervals,
    "anomaly": Anomalies,
    "multilabel": MultiLabelSets,
    "decision": Decisions,
}
