import numpy as np
import pytest

from stream_cp.monitoring.significance import SIGNIFICANCE_LEVEL
from stream_cp.monitoring.timeline import Point
from stream_cp.report import curves
from tests.report.streams import labelled, replayed


def drawn(errors, *settings, delay=0):
    stats, timeline = replayed(labelled(errors), *settings, delay=delay)
    totals = timeline.totals(stats)
    both = curves.excess_misses(totals), curves.rolling_coverage(totals, 0.1)[0]
    return [each._replace(at=totals.judged[each.at]) for each in both]  # so that `at` counts labels


def leaves(curve):
    return bool(((curve.y < curve.low) | (curve.y > curve.high)).any())


@pytest.mark.slow
@pytest.mark.parametrize(("burst", "delay"), [(1, 0), (1, 50), (10, 0), (10, 20)])
def test_calm_streams_stay_inside_both_bands(burst, delay):
    """Each of the 50 lines leaves with a chance of at most 0.001, so two do with one under 0.002."""
    left = 0
    for seed in range(25):
        errors = np.random.default_rng(seed).normal(size=4_000 // burst).repeat(burst)
        left += sum(map(leaves, drawn(errors, "calibration.adapt=off", delay=delay)))
    assert left <= 1


def test_the_chance_of_ever_leaving_the_band_of_errors_is_as_the_caption_says():
    """Exact: the distribution of the misses of the streams still inside is carried from label to label."""
    trials, unused = np.arange(2_001.0), np.zeros(2_001)
    curve = curves.excess_misses(Point(trials, trials, unused, trials / 10, trials, *[unused] * 5))
    inside = np.ones(1)
    for count in range(1, len(trials)):
        inside = np.convolve(inside, [0.9, 0.1])
        excess = np.arange(count + 1) - count / 10
        inside[(excess < curve.low[count] - 1e-6) | (excess > curve.high[count] + 1e-6)] = 0
    assert SIGNIFICANCE_LEVEL / 10 < 1 - inside.sum() <= SIGNIFICANCE_LEVEL


def test_a_stream_that_turns_bad_leaves_both_bands_only_after_it_has():
    errors = np.random.default_rng(0).normal(size=4_000) * np.repeat([1, 3], [3_000, 1_000])
    excess, rolling = drawn(errors)
    assert 3_000 < excess.at[excess.y > excess.high][0] < 3_400
    assert 3_000 < rolling.at[rolling.y < rolling.low][0] < 3_400
