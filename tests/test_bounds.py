"""Each bound against the binomial distribution of `scipy.stats`, or against a published figure."""

import subprocess
import sys
from itertools import product
from math import nan

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from stream_cp import bounds

SIZES, LEVELS, RISKS = (1, 7, 60, 2_000, 10**6), (0.3, 0.5, 0.9, 0.95, 0.999), (0.3, 0.05, 1e-6)


def counts(labels, target):
    """The ends, and the mean with up to eight standard deviations either way."""
    near = labels * target + np.arange(-8, 9) * max(1, (labels * target) ** 0.5)
    return sorted({0, labels, *np.clip(near, 0, labels).astype(int).tolist()})


@pytest.mark.parametrize("side", ["upper", "lower"])
def test_the_binomial_tail_is_exact_and_the_inequalities_lie_above_it(side):
    for labels, level in product(SIZES, LEVELS):
        target = 1 - level
        for errors in counts(labels, target):
            exact = (
                binom.sf(errors - 1, labels, target) if side == "upper" else binom.cdf(errors, labels, target)
            )
            assert bounds.binomial_tail(errors, labels, level, side=side) == pytest.approx(
                exact, 1e-8, 1e-300
            )
            for tail in (bounds.hoeffding_tail, bounds.chernoff_tail):
                assert exact <= tail(errors, labels, level, side=side) <= 1


def test_the_inequalities_give_the_textbook_figures():
    assert bounds.hoeffding_tail(60, 100, 0.5) == pytest.approx(np.exp(-2))
    assert bounds.chernoff_tail(200, 2_000, 0.95) == pytest.approx(np.exp(-100 / 3))
    assert bounds.chernoff_tail(50, 2_000, 0.95, side="lower") == pytest.approx(np.exp(-100 / 8))
    assert bounds.uniform_convergence_labels(1, 0.01, 0.05) == 18_445


def test_the_binomial_band_is_the_narrowest_with_half_the_risk_on_each_side():
    labels = np.array([[*range(300), 2_000, 10**6, 10**9]])
    for level, risk in product(LEVELS, RISKS):
        low, high = bounds.binomial_band(labels, level, risk)
        errors, half = binom(labels, 1 - level), risk / 2
        assert np.all((errors.cdf(low - 1) <= half) & (half < errors.cdf(low)))
        assert np.all((errors.sf(high) <= half) & (half < errors.sf(high - 1)))


def test_a_band_takes_one_count_or_none():
    assert bounds.binomial_band(2_000, 0.95, 0.05) == binom.interval(0.95, 2_000, 0.05)
    assert [len(end) for end in bounds.binomial_band([], 0.95, 0.05)] == [0, 0]


def test_the_central_limit_band_is_right_only_in_the_limit():
    def above(labels):
        return binom.sf(bounds.central_limit_band(labels, 0.99, 0.01)[1], labels, 0.01)

    assert above(10**8) == pytest.approx(0.005, rel=0.01)
    assert above(100) > 3 * 0.005


def test_the_iterated_logarithm_band_follows_its_definition():
    low, high = bounds.iterated_logarithm_band([0, 1, 2, 10_000], 0.95)
    reach = np.sqrt(2 * 0.05 * 0.95 * 10_000 * np.log(np.log(10_000)))
    assert low == pytest.approx([0, 0.05, 0.1, 500 - reach])
    assert high == pytest.approx([0, 0.05, 0.1, 500 + reach])


@pytest.mark.parametrize(("side", "alternative"), [("upper", "less"), ("lower", "greater")])
def test_the_holdout_bound_is_clopper_and_pearsons(side, alternative):
    for labels, risk in product(SIZES[:4], RISKS):
        for errors in counts(labels, 0.05):
            ends = binomtest(errors, labels, alternative=alternative).proportion_ci(1 - risk)
            expected = ends.high if side == "upper" else ends.low
            assert bounds.holdout_bound(errors, labels, risk, side=side) == pytest.approx(expected, abs=1e-9)


def test_occams_labels_are_enough_and_not_twice_too_many():
    for hypotheses, level, risk in product((1, 10, 2**100), LEVELS, RISKS):
        labels = bounds.occam_labels(hypotheses, level, risk)
        assert binom.cdf(0, labels, 1 - level) <= risk / hypotheses
        assert binom.cdf(0, (labels - 1) // 2, 1 - level) > risk / hypotheses


def test_uniform_convergence_holds_whatever_the_true_error():
    truths = np.linspace(0, 1, 201)
    for hypotheses, tolerance, risk in product((1, 10, 2**100), (0.3, 0.05, 0.005), RISKS):
        labels = bounds.uniform_convergence_labels(hypotheses, tolerance, risk)
        errors = binom(labels, truths)
        off = errors.cdf(labels * (truths - tolerance)) + errors.sf(
            np.ceil(labels * (truths + tolerance)) - 1
        )
        assert off.max() <= risk / hypotheses


def test_the_compression_bound_pays_for_every_subset_of_every_size():
    for labels, share, risk in product(SIZES[2:], (0, 0.02, 0.1), RISKS):
        kept = int(share * labels)
        bound = bounds.compression_bound(kept, labels, risk)
        log_subsets = binom.logpmf(kept, labels, 0.5) + labels * np.log(2)
        assert log_subsets + binom.logpmf(0, labels - kept, bound) <= np.log(risk / labels)


def test_the_slides_figures():
    assert bounds.compression_bound(274, 7_291, 0.01) == pytest.approx(0.17, abs=0.005)
    assert bounds.compression_bound(7_291, 7_291, 0.01) == bounds.compression_bound(7_000, 7_291, 0.01) == 1


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (bounds.binomial_tail, (11, 10, 0.9), "errors cannot exceed labels"),
        (bounds.binomial_tail, (0.058, 2_000, 0.9), "errors must be a whole number"),
        (bounds.binomial_tail, ([1, 2], 10, 0.9), "must each be one number"),
        (bounds.hoeffding_tail, (1, -10, 0.9), "labels must be a whole number"),
        (bounds.chernoff_tail, (1, 10, 95), "confidence_level must be"),
        (bounds.binomial_band, ([3, -1], 0.9, 0.05), "labels must be a whole number"),
        (bounds.central_limit_band, (10, 0.9, nan), "risk must be"),
        (bounds.holdout_bound, (1, 10, 0), "risk must be"),
        (bounds.compression_bound, (11, 10, 0.05), "kept cannot exceed labels"),
        (bounds.occam_labels, (0, 0.9, 0.05), "hypotheses must be"),
        (bounds.uniform_convergence_labels, (1, "1%", 0.05), "tolerance must be"),
    ],
)
def test_impossible_arguments_are_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


def test_a_calibrator_does_not_wait_for_scipy():
    code = "import sys, stream_cp; stream_cp.SetCalibrator().predict(0.5); sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
