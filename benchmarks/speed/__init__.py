"""The parts of `python -m benchmarks`. Each has a `measure(effort)` that returns Markdown."""
