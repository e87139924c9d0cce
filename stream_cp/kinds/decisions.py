"""Decisions: the answer is a class to act on, or none."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from stream_cp.conformal.columns import Array, Columns
from stream_cp.conformal.machines.decisions import Decision, DecisionMachine
from stream_cp.kinds.base import Amounts, Counters, Kind, Wording
from stream_cp.kinds.classifiers import Classifier, class_number
from stream_cp.kinds.values import as_class

# Smaller doubts are counted as this one, so that the bins of the others are narrow.
_LEAST_DOUBT = 2.0**-15


class Decisions(Classifier[Any]):
    """The kind for decisions. One that is acted on has size 1, and a deferred one has size 0 and no error."""

    machine_type = DecisionMachine
    region_type = Decision
    column_types: ClassVar[dict[str, type]] = Kind.column_types | {"_doubt": float, "_audit": float}
    schema_name = "decision"
    default_score = "doubt"
    optional_keys = ("events.classes", "model.factory")
    why_refused = "it acts on a classifier's best guess or defers, by one threshold that it steers itself"
    defers = True

    size_name, short_size_name = "Share acted on", "Acted on"
    size_note = "of events after the warm-up"
    size_buckets = (0, 1)
    magnitude_name = "doubt"
    wording = Wording(
        region="decision",
        one_missed="was wrong",
        missed="were wrong",
        warming_up="every event is deferred",
        broken="The guarantee is broken: decisions are wrong too often, by more than chance explains.",
        remedy="Retrain the model, or get its labels sooner. If calibration.pac_risk is set, remove it.",
    )
    counters: ClassVar[Counters] = {
        "decisions": ("Events, by whether they were acted on.", {"action": ("acted", "deferred")}),
        "reviews": ("Events whose label was asked for: the deferred ones, and the audit sample.", {}),
        "recall_outcomes": (
            "Weighted labels of a class in calibration.recall. One that was wrongly decided is missed.",
            {"class": (), "outcome": ("covered", "missed")},
        ),
    }

    def fields(self, regions: Columns[Decision]) -> dict[str, Array]:
        """It is the join that draws the audit sample, by id."""
        return {"decision": regions["decision"], "review": np.ones(len(regions), bool)}

    def sizes(self, regions: Columns[Decision]) -> Array:
        return np.asarray(np.not_equal(regions["decision"], np.array(None)), int)

    def targets(self, regions: Columns[Decision], labels: Array) -> Array:
        return 1 - regions["confidence_level"]

    def promised_classes(self, regions: Columns[Decision], labels: Array) -> Array:
        return regions["_guess"]

    def profile(self, regions: Columns[Decision], sizes: Array) -> dict[str, Any]:
        categories = np.fromiter(map(class_number, regions["_guess"]), int, len(regions))
        return {"magnitude": regions["_doubt"].clip(_LEAST_DOUBT), "category": categories, "size": sizes}

    def profile_labels(self, regions: Columns[Decision], labels: Array) -> dict[str, Any]:
        is_right, doubts = regions["_guess"] == labels, regions["_doubt"]
        unpredicted = ~is_right & (doubts < 1)
        wrong = unpredicted.nonzero()[0]
        unpredicted[wrong] = [
            not each.get(label)
            for each, label in zip(regions["prediction"][wrong], labels[wrong], strict=True)
        ]
        return {"magnitude": doubts.clip(_LEAST_DOUBT), "unpredicted": unpredicted, "likeliest": is_right}

    def count_regions(
        self, regions: Columns[Decision], sizes: Array, is_warm: Array, events: Columns[Any]
    ) -> Amounts:
        return {
            ("decisions", "acted"): sizes > 0,
            ("decisions", "deferred"): sizes == 0,
            ("reviews",): np.not_equal(events["audit"], False),
        }

    def count_outcomes(
        self, regions: Columns[Decision], labels: Array, covered: Array, is_warm: Array
    ) -> Amounts:
        amounts: Amounts = {}
        for name in self.options["recall"] or ():
            weights = (labels == name) / np.where(is_warm, regions["_audit"], 1)
            amounts["recall_outcomes", name, "covered"] = weights[covered & (weights > 0)]
            amounts["recall_outcomes", name, "missed"] = weights[~covered & (weights > 0)]
        return amounts

    def _machine_options(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        options = super()._machine_options(settings) | {"audit_fraction": settings["labels.audit_fraction"]}
        return options | {
            "recall": {as_class(name): level for name, level in (options["recall"] or {}).items()}
        }
