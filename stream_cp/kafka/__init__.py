"""Runs the operator on Kafka topics, exactly once. Nothing statistical is decided here.

Start at `worker.py`, which runs a `session.py` after each error. A session polls, lets each `task.py` process
its partition's records, and commits their outputs, input offsets and `changelog.py` in one transaction.
With `state.directory`, `disk_cache.py` keeps a copy of each task's state, to shorten its restores.
"""
