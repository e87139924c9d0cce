"""`make bench-disk` runs both parts. ARGS="task" or ARGS="worker" runs one, and --millions sets the size."""

import argparse

from benchmarks.on_disk import task, worker

PARTS = {"task": task.main, "worker": worker.main}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS)
    parser.add_argument("--millions", type=float, default=10, help="of waiting predictions")
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else PARTS:
        PARTS[name](round(arguments.millions * 10**6))
