"""A confidence machine that is never unsure: the F-TCM for thresholds on a line, after Vovk's slides.

    python examples/thresholds.py

A point is positive from some unknown threshold up. The n-th set holds the labels that some threshold could
explain and that the transductive machine admits at the level 1 - 1/n. That is one label at most, and it is
wrong with probability at most 1/n, as in Haussler, Littlestone and Warmuth (1994).
"""

import random
from fractions import Fraction
from math import inf, log

from stream_cp import IntervalCalibrator

RUNS, LENGTH, THRESHOLD = 500, 32, 0.3


def strangeness(examples):
    """1 for the smallest positive example. Nearest-neighbour distances would leave some sets with both."""
    smallest = min((x for x, positive in examples if positive), default=inf)
    return [float(positive and x == smallest) for x, positive in examples]


def fits_a_threshold(examples):
    largest_negative = max((x for x, positive in examples if not positive), default=-inf)
    return all(x > largest_negative for x, positive in examples if positive)


def last_conforms(scores):
    """Whether the last score's p-value is above 1/n. A `Fraction` keeps that exact."""
    *others, last = scores
    if not others:
        return False  # the level is 0
    calibrator = IntervalCalibrator(1 - Fraction(1, len(scores)))
    calibrator.calibrate([0.0] * len(others), others)
    return last in calibrator.predict(0.0)


def predict(past, x):
    tried = {label: [*past, (x, label)] for label in (False, True)}
    return {
        label for label, bag in tried.items() if fits_a_threshold(bag) and last_conforms(strangeness(bag))
    }


def run(points, threshold=THRESHOLD):
    """For each point: whether its set missed, and the set's size."""
    examples = [(x, x >= threshold) for x in points]
    sets = [predict(examples[:n], x) for n, x in enumerate(points)]
    return [(y not in labels, len(labels)) for (_, y), labels in zip(examples, sets, strict=True)]


def simulate(runs):
    rng = random.Random(0)
    return [run([rng.random() for _ in range(LENGTH)]) for _ in range(runs)]


def main():
    runs, half = simulate(RUNS), LENGTH // 2
    errors = [sum(outcomes[n][0] for outcomes in runs) / RUNS for n in range(LENGTH)]
    harmonic = sum(1 / n for n in range(1, LENGTH + 1))
    print(f"{RUNS} runs of {LENGTH} points. Largest set: {max(size for each in runs for _, size in each)}")
    print(f"Mean errors: {sum(errors):.2f}, against the harmonic sum {harmonic:.2f}")
    print(f"In the second half: {sum(errors[half:]):.2f}, against ln 2 = {log(2):.2f}")


if __name__ == "__main__":
    main()
