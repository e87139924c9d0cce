"""The whole distribution of a chick's next weight, on the data that ships with River.

The prediction is the last weight plus 15%. Heavier chicks vary more, so that weight is also the scale.
Run it with: python examples/distributions.py
"""

import random

from river import datasets

from stream_cp import IntervalCalibrator

last_weights, examples = {}, []
for x, grams in datasets.ChickWeights():
    if last := last_weights.get(x["chick"]):
        examples.append(({"value": 1.15 * last, "scale": last}, grams))
    last_weights[x["chick"]] = grams
random.Random(0).shuffle(examples)  # chicks grow more slowly with age, so in time order the errors drift

calibrator, ranks = IntervalCalibrator(score="signed_normalized", smoothed=True), []
for prediction, grams in examples:
    distribution = calibrator.predict_distribution(prediction)
    ranks.append(distribution.cdf(grams))
    calibrator.update(distribution, grams)

chick = calibrator.predict_distribution({"value": 115, "scale": 100})
low, median, high = map(chick.quantile, (0.1, 0.5, 0.9))
print(
    f"A chick of 100 g will next weigh about {median:.0f} g, and {low:.0f} to {high:.0f} g in 8 cases of 10"
)
print(f"The chance that it weighs over 120 g is {1 - chick.cdf(120):.0%}")
for share in (0.1, 0.5, 0.9):
    print(
        f"Below its own {share} quantile: {sum(rank <= share for rank in ranks) / len(ranks):.1%} of weights"
    )
