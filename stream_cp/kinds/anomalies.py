"""Anomaly detection: the answer is a p-value and a flag."""

from typing import Any

from stream_cp.conformal.columns import Array, Columns
from stream_cp.conformal.machines.anomalies import AnomalyMachine, AnomalyResult
from stream_cp.kinds.base import Kind, Wording
from stream_cp.kinds.values import from_response


class Anomalies(Kind[AnomalyResult]):
    """The kind for anomaly flags.

    A prediction is a detector's score, and higher is stranger. A flag counts as a miss, and has size 1.
    """

    machine_type = AnomalyMachine
    region_type = AnomalyResult
    column_types = Kind.column_types | {"prediction": float, "p_value": float, "anomalous": bool}
    schema_name = "flag"
    default_score = "prediction"
    takes_labels = False
    why_refused = "each score only gets a flag, so there are no classes, intervals or hosted model"

    size_name = short_size_name = "Share flagged"
    size_note = "of events after the warm-up"
    size_buckets = (0, 1)
    magnitude_name = "score"
    wording = Wording(
        rate="flag rate",
        region="event",
        one_missed="was flagged",
        missed="were flagged",
        warming_up="nothing is flagged",
        broken="More events are flagged than false alarms explain: there are anomalies, or drift.",
        remedy="Look at the events. If they are the new normal, set or lower calibration.window_size.",
    )

    def read_prediction(self, value: Any) -> Any:
        return self.template.read(value if type(value) is float else from_response(value))

    def read_label(self, value: Any) -> None:
        """A record may say whether its event was truly an anomaly. That plays no part."""

    def profile(self, regions: Columns[AnomalyResult], sizes: Array) -> dict[str, Any]:
        return {"magnitude": regions["prediction"], "size": sizes}

    def profile_labels(self, regions: Columns[AnomalyResult], labels: Array) -> dict[str, Any]:
        return {"magnitude": labels}

    def sizes(self, regions: Columns[AnomalyResult]) -> Array:
        return regions["anomalous"].astype(int)

    def fields(self, regions: Columns[AnomalyResult]) -> dict[str, Array]:
        return {name: regions[name] for name in ("prediction", "p_value", "anomalous")}
