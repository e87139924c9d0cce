"""The verdict on faulty and healthy streams, and its power: the figures of docs/verdict.md."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np

from tests.monitoring.power import labels_to_flag
from tests.monitoring.scenarios import SCENARIOS, TASKS, Healthy, fault_in

SEEDS, HEALTHY = range(10), range(1_000, 2_000)
RISES = [
    {"times": 1.5},
    {},
    {"times": 4},
    {"calm": 2_000},
    {"calm": 500_000},
    {"partitions": 48},
    {"level": 0.99},
]


def outcome(seed):
    return Healthy(seed).outcome()


def main():
    with ProcessPoolExecutor() as pool:
        for rise in RISES:
            needed = sorted(pool.map(partial(labels_to_flag, **rise), range(20)))
            print(f"{rise}: flagged after {np.median(needed):,.0f} labels, of {needed}", flush=True)
        outcomes = dict(zip(HEALTHY, pool.map(outcome, HEALTHY), strict=True))
        alarms = {seed: codes for seed, (codes, _, _) in outcomes.items() if codes}
        print(f"{len(alarms)} of {len(HEALTHY):,} healthy streams were ever broken or doubtful: {alarms}")
        ends = Counter(grade for _, grade, expected in outcomes.values() if expected >= 100)
        print(f"Those with 100 expected misses for each promise ended on {dict(ends)}", flush=True)
        for name, task in product(SCENARIOS, TASKS):
            faults = [*pool.map(partial(fault_in, name, task), SEEDS)]
            print(f"{name}, {task}: right on {faults.count(None)} of {len(SEEDS)} seeds", flush=True)
            for seed, fault in enumerate(faults):
                if fault:
                    print(f"    seed {seed}: {fault}")


if __name__ == "__main__":
    main()
