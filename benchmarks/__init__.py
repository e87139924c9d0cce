"""The measurements that the docs quote: `python -m benchmarks` and `python -m benchmarks.NAME`."""
