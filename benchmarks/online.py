"""Published online conformal methods, as baselines for benchmarks/sharpen.py.

Each takes a stream's scores and a delay, and gives a threshold for each row. Row t's score is first used for
row t + delay.
"""

from bisect import bisect_left, insort
from collections import deque
from math import ceil, inf, log, pi, sqrt, tan

import numpy as np
import pandas as pd

from tests.conformal.drifts import SKIPPED

WINDOW = 1_000


def pinball(target, excess):
    """The loss of a (1 - target) quantile that a value exceeds by so much."""
    return excess * ((excess > 0) - target)


def dtaci(scores, delay, target):
    """Gibbs and Candès, Conformal Inference for Online Prediction with Arbitrary Distribution Shifts (2024).

    This is Algorithm 2 with the paper's constants, on the latest scores. Where it asks for an unbounded
    region it gets the largest of them, or its interval score would be infinite.
    """
    steps, span = 0.001 * 2.0 ** np.arange(8), 500
    eta = sqrt(3 / span * (log(len(steps) * span) + 2)) / (target * (1 - target))
    rates, weights = np.full(len(steps), target), np.full(len(steps), 1 / len(steps))
    window, ordered, waiting, thresholds = deque(), [], deque(), []
    for score in scores:
        if len(waiting) == delay:
            known, highest_covering, rates_then = waiting.popleft()
            weights = weights * np.exp(-eta * pinball(target, rates_then - highest_covering))
            weights = (1 - 1 / (2 * span)) * weights / weights.sum() + 1 / (2 * span * len(steps))
            rates = rates + steps * (target - (rates_then >= highest_covering))
            insort(ordered, known)
            window.append(known)
            if len(window) > WINDOW:
                del ordered[bisect_left(ordered, window.popleft())]
        rank = ceil((1 - weights @ rates) * len(ordered))
        thresholds.append(ordered[min(max(rank, 1), len(ordered)) - 1] if ordered else inf)
        waiting.append((score, 1 - bisect_left(ordered, score) / max(len(ordered), 1), rates))
    return np.array(thresholds)


class _Expert:
    """Scale-free online gradient descent from one round on, with the bets that weigh it."""

    def __init__(self, born, threshold):
        self.born, self.threshold = born, threshold
        self.dies = born + 8 * (born & -born)
        self.prior = 1 / (born**2 * born.bit_length())
        self.squares = self.gains = self.winnings = self.weight = 0.0

    def update(self, round, score, served, target):
        gain = pinball(target, score - served) - pinball(target, score - self.threshold)
        gain = min(max(gain, -1.0 if self.weight > 0 else 0.0), 1.0)
        self.gains += gain
        self.winnings += self.weight * gain
        self.weight = self.gains / (round - self.born + 1) * (1 + self.winnings)
        slope = target - (score > self.threshold)
        self.squares += slope**2
        self.threshold = max(self.threshold - slope / sqrt(3 * self.squares), 0.0)


def saocp(scores, delay, target):
    """Bhatnagar, Wang, Xiong and Bai, Improved Online Conformal Prediction via Strongly Adaptive Online
    Learning (2023), Algorithms 1 and 2, with lifetimes of 8 times a power of two.

    It needs a bound on the scores, and is given the largest among the rows that are not measured.
    """
    bound = max(scores[:SKIPPED])
    experts, served, thresholds = [], 0.0, [inf] * delay
    for round, score in enumerate(scores[:-delay] / bound, 1):
        experts = [each for each in experts if each.dies > round] + [_Expert(round, served)]
        served = _mixture(experts)
        for each in experts:
            each.update(round, score, served, target)
        thresholds.append(bound * _mixture(experts))
    return np.array(thresholds)


def _mixture(experts):
    weights = [each.prior * max(each.weight, 0.0) for each in experts]
    if not any(weights):
        weights = [each.prior for each in experts]
    return sum(weight * each.threshold for weight, each in zip(weights, experts, strict=True)) / sum(weights)


def pid(scores, delay, target, rate):
    """Angelopoulos, Candès and Tibshirani, Conformal PID Control for Time Series Prediction (2023).

    It has the quantile tracker and the tangent integrator, and no scorecaster. A step is `rate` times the
    range of the latest 100 scores. The rows that are not measured give it its start, and the integrator's
    gain. Like `dtaci`, it gets the largest score so far where it asks for more.
    """
    gain, saturation = max(abs(scores[:SKIPPED])), 2 / pi * (1 - 1 / log(len(scores)))
    latest = pd.Series(scores).rolling(100, min_periods=1)
    steps = (rate * (latest.max() - latest.min())).tolist()
    tracked, excess = float(np.quantile(scores[:SKIPPED], 1 - target)), 0.0
    thresholds = [tracked] * delay
    for row, score in enumerate(scores[:-delay].tolist()):
        error = (score > thresholds[row]) - target
        tracked, excess = tracked + steps[row] * error, excess + error
        angle = excess * log(row + 1) / ((row + 1) * saturation)
        thresholds.append(tracked + gain * (tan(angle) if abs(angle) < pi / 2 else angle * inf))
    largest = np.append([gain] * delay, np.maximum.accumulate(abs(scores[:-delay])))
    return np.clip(thresholds, -largest, largest)


def mapie(method, predictions, labels, delay, target):
    """The ends from MAPIE's `TimeSeriesRegressor`, "enbpi" or "aci", on the user's predictions as they are.

    It starts from the labels known at the first measured row, and keeps that many scores. It takes no earlier
    interval with a label, so its "aci" judges a late label by the interval that it would give now.
    """
    from mapie.regression import TimeSeriesRegressor
    from sklearn.linear_model import LinearRegression

    x, known, level = predictions[:, None], SKIPPED - delay, 1 - target
    identity = LinearRegression().fit([[0.0], [1.0]], [0.0, 1.0])
    peer = TimeSeriesRegressor(identity, method=method, cv="prefit").fit(x[:known], labels[:known])
    ends = []
    for row in range(SKIPPED, len(labels)):
        late = slice(row - delay, row - delay + 1)
        if method == "aci":
            peer.adapt_conformal_inference(x[late], labels[late], gamma=0.005, confidence_level=level)
        peer.update(x[late], labels[late])
        ends.append(peer.predict(x[row : row + 1], confidence_level=level, allow_infinite_bounds=True)[1])
    return np.array(ends)[:, 0, :, 0].T
