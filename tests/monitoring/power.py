"""How many labels a job needs before its verdict flags a miss rate that has risen."""

from statistics import NormalDist

import numpy as np

from stream_cp.monitoring.partitions import brief, job_verdict
from stream_cp.monitoring.verdict import FAIL_ON, verdict
from tests.monitoring.scenarios import PLAIN, feed, replay


def widening(target, times):
    """The factor on normal errors that makes a calibrated interval miss so many times as often."""
    return NormalDist().inv_cdf(target / 2) / NormalDist().inv_cdf(times * target / 2)


class Spread:
    """A job whose events go to its partitions at random. Each brings its label."""

    def __init__(self, seed, partitions, *settings):
        self._rng, self._sent = np.random.default_rng(seed), 0
        self._runs = [replay("regression", [], *settings) for _ in range(partitions)]

    def send(self, count, spread=1.0):
        ids, self._sent = np.arange(self._sent, self._sent + count), self._sent + count
        errors, homes = spread * self._rng.normal(size=count), self._rng.integers(len(self._runs), size=count)
        for number, run in enumerate(self._runs):
            own = zip(ids[homes == number].tolist(), errors[homes == number].tolist(), strict=True)
            feed(run, [{"id": id, "t": 1.7e9 + id, "prediction": 0, "label": error} for id, error in own])

    def verdict(self):
        stats = [run.operator.stats() for run in self._runs]
        own = [verdict(each, live=True, partitions=len(stats)) for each in stats]
        return job_verdict(dict(enumerate(map(brief, own))), stats[0], {}) if len(own) > 1 else own[0]


def labels_to_flag(seed, *, level=0.9, times=2, calm=20_000, partitions=1):
    """Counted in steps of five expected misses. Infinite if 300 of them go by, or the calm was flagged.

    Nothing adapts, since that would bring the rate back down.
    """
    job, step = (
        Spread(seed, partitions, PLAIN, f"calibration.confidence_level={level}"),
        round(5 / (1 - level)),
    )
    job.send(calm)
    if job.verdict().grade not in FAIL_ON:
        for steps in range(1, 61):
            job.send(step, widening(1 - level, times))
            if job.verdict().grade in FAIL_ON:
                return steps * step
    return np.inf
