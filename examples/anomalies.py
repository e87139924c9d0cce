"""Flags with a chosen false-alarm rate, on the Space Shuttle's sensor readings that ship with River.

The detector is trained on normal readings, then left as it is. Its scores on later normal readings fill the
pool. Run it with: python examples/anomalies.py
"""

from collections import Counter

from river import anomaly, datasets, preprocessing

from stream_cp import AnomalyCalibrator

readings = [*datasets.Shuttle().take(12_000)]
normal = [x for x, is_fault in readings[:4_000] if not is_fault]

detector = preprocessing.StandardScaler() | anomaly.OneClassSVM()
for x in normal[:1_000]:
    detector.learn_one(x)

calibrator = AnomalyCalibrator(confidence_level=0.99)
calibrator.calibrate([detector.score_one(x) for x in normal[1_000:]])

# The pool stays as it is. With `calibrator.update(result)` the faults would join it, and soon look usual.
events, flagged = Counter(), Counter()
for x, is_fault in readings[4_000:]:
    result = calibrator.predict(detector.score_one(x))
    events[is_fault] += 1
    flagged[is_fault] += result.anomalous

print(f"False alarms: {flagged[0] / events[0]:.1%} of {events[0]:,} normal readings, at a target of 1%")
print(f"Caught: {flagged[1] / events[1]:.1%} of {events[1]:,} faults")
