"""The transductive machine against its definition, in exact fractions."""

import random
from fractions import Fraction
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import compose

from stream_cp import ConformalClassifier, TransductiveClassifier
from tests import definition

# A small grid, so that points and ratios tie. Features come and go.
POINTS = st.dictionaries(st.sampled_from("uvw"), st.integers(-2, 2))
EXAMPLES = st.lists(st.tuples(POINTS, st.sampled_from("abc")), min_size=6, max_size=14)


def strangeness(x, y, others):
    def nearest(points):
        return min((sum((x.get(k, 0) - p.get(k, 0)) ** 2 for k in {*x, *p}) for p in points), default=inf)

    same = nearest(p for p, label in others if label == y)
    other = nearest(p for p, label in others if label != y)
    if same == other:
        return 1
    if same == inf or other == 0:
        return inf
    return 0 if other == inf else Fraction(same, other)


def neighbour_ratios(xs, ys):
    bag = list(zip(xs, ys, strict=True))
    return [strangeness(x, y, bag[:index] + bag[index + 1 :]) for index, (x, y) in enumerate(bag)]


@pytest.mark.parametrize("score", [None, neighbour_ratios], ids=["incremental", "function"])
@settings(max_examples=60)
@given(examples=EXAMPLES, level=st.sampled_from([0.5, 0.7, 0.8]), smoothed=st.booleans())
def test_sets_and_p_values_are_those_of_the_definition(score, examples, level, smoothed):
    model, xs, ys = TransductiveClassifier(level, score=score, smoothed=smoothed), [], []
    for x, y in examples:
        region = model.predict_one(x, with_set=True)
        assert region.status == ("calibrated" if definition.is_warm(xs, level) else "warming_up")
        for label in "abcz":
            *others, own = neighbour_ratios([*xs, x], [*ys, label])
            assert (label in region) == definition.admits(others, own, level, region.tau)
            if label in ys:
                assert region.p_values[label] == float(definition.p_value(others, own, region.tau))
        model.learn_one(x, y)
        xs.append(x)
        ys.append(y)


def test_predicting_other_examples_in_between_changes_nothing():
    rng, plain, busy = random.Random(0), TransductiveClassifier(0.7), TransductiveClassifier(0.7)
    for _ in range(40):
        x, y = {name: rng.randrange(4) for name in rng.sample("uvw", 2)}, rng.choice("ab")
        assert busy.predict_one(x, with_set=True) == plain.predict_one(x, with_set=True)
        busy.predict_one({"never learned": 3, "u": rng.random()})
        for model in (plain, busy):
            model.learn_one(x, y)


@pytest.mark.parametrize("wrap", [lambda tcm: tcm, lambda tcm: compose.Select("u", "v") | tcm])
def test_the_inductive_machine_can_use_the_neighbour_ratio(wrap):
    rng = random.Random(0)
    examples = [({"u": rng.randrange(9), "v": rng.randrange(9)}, rng.choice("abc")) for _ in range(70)]
    model, scores = ConformalClassifier(wrap(TransductiveClassifier()), 0.8, schedule=[20]), []
    for index, (x, y) in enumerate(examples):
        if index >= 24:
            p_values = model.predict_one(x, with_set=True, with_p_values=True).p_values
            assert p_values == {
                label: float(definition.p_value(scores, strangeness(x, label, examples[:20])))
                for label in "abc"
            }
        if index >= 20:
            scores.append(strangeness(x, y, examples[:20]))
        model.learn_one(x, y)


def test_it_serves_the_inductive_machine_at_that_machines_level_until_a_copy_is_ready():
    rng, alone = random.Random(0), TransductiveClassifier(0.8)
    model = ConformalClassifier(alone.clone(), 0.8, schedule=[20], transductive=TransductiveClassifier(0.99))
    for index in range(30):
        x, y = {"u": rng.random()}, rng.choice("ab")
        region = model.predict_one(x, with_set=True)
        assert region == alone.predict_one(x, with_set=True) if index < 24 else region.pool_size == index - 20
        for learner in (model, alone):
            learner.learn_one(x, y)


def test_the_point_prediction_is_none_until_a_class_is_known():
    model = TransductiveClassifier()
    assert (model.predict_one({}), model.predict_proba_one({})) == (None, {})
    for kg, animal in [(3, "cat"), (4, "cat"), (20, "dog"), (24, "dog")]:
        model.learn_one({"kg": kg}, animal)
    assert [model.predict_one({"kg": kg}) for kg in (1, 11, 13, 50)] == ["cat", "cat", "dog", "dog"]


@pytest.mark.parametrize("missing", [None, float("nan"), np.False_])
def test_a_missing_value_counts_as_zero(missing):
    model = TransductiveClassifier(0.5)
    for u in range(-3, 4):
        model.learn_one({"u": u}, u > 0)
    assert model.predict_one({"u": missing}, with_set=True) == model.predict_one({"u": 0}, with_set=True)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({"city": "Oslo"}, "a", "feature 'city' must be a number"),
        ({"u": inf}, "a", "feature 'u' must be a number"),
        ({"u": 10**400}, "a", "feature 'u' must be a number"),
        ("some text", "a", "x must be a dict"),
        ({"u": 1}, None, "label must be a class"),
        ({"u": 1}, ["a"], "label must be one class"),
    ],
)
def test_a_bad_example_is_named_and_leaves_no_trace(x, y, message):
    model = TransductiveClassifier()
    with pytest.raises(ValueError, match=message):
        model.learn_one(x, y)
    assert model.predict_one({}, with_set=True) == TransductiveClassifier().predict_one({}, with_set=True)


@pytest.mark.parametrize(("scores", "message"), [([1, 2], "one number for each"), ([np.nan], "gave NaN")])
def test_a_bad_score_function_is_named(scores, message):
    with pytest.raises(ValueError, match=message):
        TransductiveClassifier(score=lambda xs, ys: scores).predict_one({}, with_set=True)


def test_p_values_can_be_declined():
    model = TransductiveClassifier()
    model.learn_one({"u": 0}, "a", with_p_values=False)
    assert model.predict_one({"u": 1}, with_set=True, with_p_values=False).p_values is None
    assert model.predict_one({"u": 1}, with_set=True).p_values == {"a": 1.0}
