"""Learns a centre and a scale for each numeric prediction, from the residuals of earlier ones.

Residuals are measured in a base scale: the stream's typical residual, times a factor for the prediction's
bin. The centre is the prediction plus a weighted sum of running means of those residuals. The scale is a
weighted mean of running means of the distance from the centre, and of the two parts of the base scale.

The running means follow each label. All else moves slowly, and is fitted to a batch of labels at a time.
"""

from bisect import bisect
from math import sqrt
from operator import mul
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.conformal.sharpening.base import FIRST_BIN, MAX_BINS, RATES, Sharpener, slots_for
from stream_cp.conformal.sharpening.recent import Recent

Rows = NDArray[Any]

# A residual counts as at most so many scales, so that one wild label does no lasting harm.
WILD = 20.0
_STEP = 0.005
# The bins and the typical residual come from so many of the latest labels.
_WINDOW = 1_000
# These keep each factor and the mean error above zero, and each of the scale's weights able to grow again.
_LEAST_FACTOR, _LEAST_WEIGHT = 1e-3, 1e-5
# Below this, the products of a typical residual could round to zero.
_LEAST_UNIT = 1e-290

# A running mean with no label yet: its count, the mean residual, and the mean distance from the centre.
_UNSEEN = (0.0, 0.0, 1.0)
_ALL_UNSEEN = (_UNSEEN,) * len(RATES)

# What a waiting prediction keeps for the model, as NumPy reads it and as `struct` writes it. `labels` is the
# count of labels at the prediction. Stored state holds this.
_MEANS = len(RATES)
FIELDS: list[Any] = [
    ("labels", "<u8"),
    *[(name, "<f8") for name in ("prediction", "centre", "base")],
    ("slots", "u1", _MEANS),
    *[(name, "<f8") for name in ("scale", "factor")],
    *[(name, "<f4", _MEANS) for name in ("biases", "spreads")],
]
_INPUTS, _FOR_MEANS = Struct(f"<Q3d{_MEANS}B2d{2 * _MEANS}f"), Struct(f"<Q3d{_MEANS}s")


class ResidualModel(Sharpener):
    """The centre and the scale."""

    _stored = (
        *Sharpener._stored,
        *("unit", "largest", "edges", "factors", "centre_weights", "scale_weights", "mean_error"),
    )

    def __init__(self) -> None:
        super().__init__()
        self._recent = {"predictions": Recent("<f8", _WINDOW), "residuals": Recent("<f8", _WINDOW)}
        # The typical residual, without which there is no scale, and the largest recent one.
        self.unit = self.largest = 0.0
        self.edges: list[float] = []
        self.factors = [1.0] * MAX_BINS
        self.centre_weights = [0.0] * _MEANS
        self.scale_weights = [1 / (_MEANS + 2)] * (_MEANS + 2)
        # The mean distance from the centre, in scales.
        self.mean_error = 1.0

    def estimate(self, prediction: float, time: float | None) -> tuple[float, float, bytes]:
        """The centre, the scale, and the bytes of `FIELDS`. The scale is 0 while there is no `unit`."""
        bin, get = bisect(self.edges, prediction), self.means.get
        slots, factor = slots_for(bin, time), self.factors[bin]
        _, biases, spreads = zip(*map(get, slots, _ALL_UNSEEN))  # noqa: B905 (strict is slower)
        base = self.unit * factor
        centre = prediction + base * sum(map(mul, self.centre_weights, biases))
        scale = base * sum(map(mul, self.scale_weights, (*spreads, 1.0, 1 / factor)))
        inputs = _INPUTS.pack(self.labels, prediction, centre, base, *slots, scale, factor, *biases, *spreads)
        return centre, scale, inputs

    def estimate_nothing(self, prediction: float) -> bytes:
        """The bytes of `FIELDS` for a prediction that had no centre and scale."""
        row = np.zeros(1, FIELDS)
        row["prediction"] = prediction
        return row.tobytes()

    def remember(self, inputs: bytes, label: float) -> None:
        """Adds a label to the running means that bore on its event."""
        labels_then, prediction, centre, base, slots = _FOR_MEANS.unpack_from(inputs)
        if not base:
            return
        self.note_delay(labels_then)
        residual, distance = within((label - prediction) / base, WILD), abs(label - centre) / base
        if distance > WILD:
            distance = WILD
        means, changed = self.means, self._changed
        for slot, rate in zip(slots, RATES):  # noqa: B905
            count, bias, spread = means.get(slot, _UNSEEN)
            if rate * (count + 3.0) < 1.0:
                rate = 1.0 / (count + 3.0)
            means[slot] = changed[slot] = (
                count + 1.0,
                bias + rate * (residual - bias),
                spread + rate * (distance - spread),
            )

    def fit(self, rows: Rows) -> None:
        """Learns from the labels since the last call. Each row has `FIELDS` and a "label"."""
        self._fit_bins_and_unit(rows["prediction"], abs(rows["label"] - rows["prediction"]))
        if len(rows := rows[rows["base"] > 0]):
            residuals = clip((rows["label"] - rows["prediction"]) / rows["base"], WILD)
            self._fit_factors(rows["slots"][:, 3], clip(abs(residuals) * rows["factor"], WILD))
            self._fit_weights(rows, residuals)

    def save(self, *, whole: bool) -> dict[str, Any]:
        recent = {name: each.save(whole=whole) for name, each in self._recent.items()}
        return super().save(whole=whole) | recent

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        for name, each in self._recent.items():
            each.restore(*saved[name])

    def _sorted_with(self, name: str, values: Rows) -> Rows:
        """Adds to the recent values of that name, and gives them all in order."""
        self._recent[name].append(values.astype("<f8").tobytes())
        return np.sort(self._recent[name].to_array())

    def _fit_bins_and_unit(self, predictions: Rows, distances: Rows) -> None:
        """The bins hold equal shares of the recent predictions."""
        added, predictions = len(predictions), self._sorted_with("predictions", predictions)
        self.edges = predictions[np.arange(1, MAX_BINS) * len(predictions) // MAX_BINS].tolist()
        distances = self._sorted_with("residuals", distances)
        self.largest = distances.item(-1)
        usual = distances[: -1 - len(distances) // 100]  # for a trimmed mean, which no wild label enters
        unit = float((usual / len(usual)).sum())
        if self.unit and self.labels > _WINDOW:  # the running means are in this unit, so it moves slowly
            unit = self.unit + (unit - self.unit) * added / (4 * _WINDOW)
        self.unit = unit if unit > _LEAST_UNIT else 0.0

    def _fit_factors(self, slots: Rows, sizes: Rows) -> None:
        """A bin's factor is a running mean of the size of its residuals, in units."""
        factors, means = self.factors, self.means
        for slot, size in zip(slots.tolist(), (sizes + _LEAST_FACTOR).tolist(), strict=True):
            count, bin = means[slot][0], slot - FIRST_BIN
            factors[bin] += (size - factors[bin]) / (count + 5.0 if count < 250.0 else 255.0)

    def _fit_weights(self, rows: Rows, residuals: Rows) -> None:
        """A gradient step, at the weights as they are now: at each event's own, late labels would swing them.

        The centre's weights take a normalised least-mean-squares step, and stay within ±1. The scale's take
        an exponentiated one (Kivinen and Warmuth, 1997), and add up to 1. Early steps are larger.
        """
        step = _STEP * (1 + 100 / sqrt(self.labels))
        biases = rows["biases"].astype(float)
        terms = np.column_stack([rows["spreads"], np.ones(len(rows)), 1 / rows["factor"]])
        scales = (terms * self.scale_weights).sum(1)
        errors = (residuals - (biases * self.centre_weights).sum(1)) / scales

        moves = self.slowed(step) * clip(errors, 3.0) / (scales + (biases * biases).sum(1) / scales)
        self.centre_weights = clip(self.centre_weights + (biases.T * moves).sum(1), 1.0).tolist()

        excess = np.minimum((abs(errors) + _LEAST_FACTOR) / self.mean_error, 10.0) - 1
        self.mean_error *= 1 + float(excess.sum()) / max(min(self.labels, 256), 2 * len(rows))
        grown = np.exp(clip((terms.T * (step * excess / scales)).sum(1), 1.0)) * self.scale_weights
        share = (1 - len(grown) * _LEAST_WEIGHT) / grown.sum()
        self.scale_weights = (share * grown + _LEAST_WEIGHT).tolist()


def within(value: float, limit: float) -> float:
    """The value, clipped to ±limit. This is quicker than `min` and `max`."""
    return limit if value > limit else value if value > -limit else -limit


def clip(values: Rows, limit: Rows | float) -> Rows:
    """As `within`, for an array. This is quicker than `np.clip`."""
    clipped: Rows = np.minimum(np.maximum(values, -limit), limit)
    return clipped
