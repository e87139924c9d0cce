"""Sets that hold every function of a gene, on the yeast data that ships with River.

Run it with: python examples/multilabel.py
"""

from river import datasets, linear_model

from stream_cp import MultiLabelCalibrator

genes = [*datasets.Yeast()]
models = {function: linear_model.LogisticRegression() for function in genes[0][1]}
for x, y in genes[:800]:
    for function, model in models.items():
        model.learn_one(x, y[function])

calibrator, results = MultiLabelCalibrator(confidence_level=0.8), []
for x, y in genes[800:]:
    probabilities = {function: model.predict_proba_one(x)[True] for function, model in models.items()}
    region = calibrator.predict(probabilities)
    covered = calibrator.update(region, y)  # a map of each function to whether the gene has it
    likely = all(probabilities[function] > 0.5 for function in y if y[function])
    if region.status == "calibrated":
        results.append((covered, len(region), likely))

covered, size, likely = (sum(column) / len(results) for column in zip(*results, strict=True))
print(
    f"Sets at 80% held all of a gene's functions {covered:.1%} of the time, with {size:.1f} of 14 on average"
)
print(f"The functions with a probability above 0.5 did so {likely:.1%} of the time")
