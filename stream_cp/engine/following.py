"""Several operators on one join, for a comparison of settings that differ only in how they calibrate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_cp.engine import calibrate
from stream_cp.engine.operator import Operator
from stream_cp.engine.results import Results
from stream_cp.formats.codec import Decoded


def can_share_a_join(operator: Operator) -> bool:
    """Whether its join never depends on an answer of its pools. Followers keep their regions in memory."""
    config, lane = operator.config, operator.lanes.get(None)
    may_refuse = isinstance(config.calibration.confidence_level, dict)  # a prediction that lacks its classes
    return lane is not None and lane.predictor.can_answer_later and not (may_refuse or config.state.directory)


class SharedJoin:
    """The `leader` joins the records. Each follower takes its rows through pools and counts of its own."""

    def __init__(self, leader: Operator) -> None:
        self.leader = leader
        # Each follower, with the regions that it has served and whose labels may still come, by id.
        self._followers: list[tuple[Operator, dict[str, Any]]] = []

    def add(self, follower: Operator) -> None:
        follower.tables = follower.ledger.tables = self.leader.tables
        self._followers.append((follower, {}))

    def apply(self, records: Sequence[Decoded], *, final: bool = False) -> list[Results]:
        """The results of the leader, and then of each follower."""
        leader, tally = self.leader, self.leader.ledger.totals.tally
        before = tally.copy()
        served, judged, letters = leader.join(records, final=final)
        joined, results = tally.since(before), [leader.count(served, judged, letters)]
        if not self._followers:
            return results
        rows, pending = judged.predictions["row"], leader.tables.pending.table
        answered = [each.record.id for each in judged.rows.rows(np.flatnonzero(rows < 0))]
        waiting = {each.event.id: each.row for each in served.rows if each.event.id in pending}
        for follower, regions in self._followers:
            for key, count in joined.items():
                follower.ledger.totals.tally.add(key, count)
            earlier = [*map(regions.pop, answered)]
            own = calibrate.in_order(
                follower.lane(None), served.rows, judged.rows, judged.predictions, earlier
            )
            regions.update(zip(waiting, own[0].regions.rows(np.array([*waiting.values()], int)), strict=True))
            if len(regions) > 2 * len(pending):
                for expired in regions.keys() - pending.scan():
                    del regions[expired]
            results.append(follower.count(*own, letters))
        return results
