"""What the metrics need of a transaction beside its tally, which is kept until it has committed."""

from stream_cp.engine.results import Results


class Observations:
    """The sizes of regions, the delays of labels, and whether each warm region missed."""

    def __init__(self) -> None:
        self.sizes: list[float] = []
        self.delays: list[float] = []
        self.misses: list[bool] = []
        # What the transaction added to `Stats.expected_misses`.
        self.expected_misses = 0.0

    def add(self, results: Results) -> None:
        self.sizes += results.served.bounded_sizes.tolist()
        if judged := results.judged.first():
            self.delays += judged.rows["delay"].tolist()
            self.misses += (~judged.covered[judged.is_warm]).tolist()
