"""All the statistics of one stream, and how a batch of rows is added to them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stream_cp.counting import counts
from stream_cp.counting.breakdowns import Breakdown, ByMagnitude, ByName, Indices
from stream_cp.counting.cohorts import Cohorts
from stream_cp.counting.counts import FIRST_LABEL_FIELD, FIRST_LOG_FIELD, Floats
from stream_cp.counting.delays import Delays
from stream_cp.counting.recent import RecentLabels
from stream_cp.counting.rows import EVENT, GROUP, LABEL, Batch, Names, Revised, Rows
from stream_cp.counting.samples import Samples


class History:
    """Counts by cohort and slice, the labels' delays, and samples of the predictions."""

    def __init__(self) -> None:
        self.cohorts = Cohorts()
        # Every event is in one slice of this, so it also gives the totals.
        self.by_magnitude = ByMagnitude(1)
        self.by_name: dict[str, ByName] = {}
        self.delays, self.recent = Delays(), RecentLabels()
        self.samples = Samples()
        # Some classes that the last prediction named.
        self.classes: list[str] = []

    @property
    def totals(self) -> Floats:
        """The counts of all events, by cohort."""
        return np.asarray(self.by_magnitude.counts.sum(axis=1))

    def add(self, batches: Sequence[Batch]) -> None:
        """Adds consecutive batches that have the same breakdowns."""
        cohorts, before = self.cohorts, self.cohorts.events
        events = np.frombuffer(b"".join([batch.events for batch in batches]), EVENT)
        labels = np.frombuffer(b"".join([batch.labels for batch in batches]), LABEL)
        # For each label, how many of these events came before it.
        firsts = np.cumsum([0, *(len(batch.events) // EVENT.itemsize for batch in batches[:-1])])
        positions = labels["position"] + firsts.repeat(
            [len(batch.labels) // LABEL.itemsize for batch in batches]
        )
        # A label's arrival is the earliest time of the three events before it, which passes over a stray one.
        times = np.append(cohorts.last_times[-3:], events["time"])
        arrivals = np.minimum(np.minimum(times[:-2], times[1:-1]), times[2:])[positions]

        # Labels count by when they were applied, which a nightly load or `mature_after` puts after their
        # time.
        self.delays.add(labels, delays := np.maximum(labels["delay"], arrivals - labels["time"]))
        self.recent.add(labels, delays, b"".join([batch.values for batch in batches]))
        self.samples.add(events, before)

        for name in {*batches[0].event_slices, *batches[0].label_slices} - {*self.by_name}:
            self.by_name[name] = ByName(len(cohorts))
        self.by_magnitude.admit(np.append(events["magnitude"], labels["magnitude"]))
        event_slices = self._slices(events, [batch.event_slices for batch in batches])
        label_slices = self._slices(labels, [batch.label_slices for batch in batches])

        # This is one part, unless times go backwards.
        cuts = cohorts.setbacks(events["time"])
        label_cuts = positions.searchsorted(cuts, "right").tolist()
        for of_events, of_labels in zip(_parts(cuts), _parts(label_cuts), strict=True):
            self._extend(events["time"][of_events])
            for rows, part, so_far, first_field, amounts_of, slices in [
                (events, of_events, np.arange(len(events)) + 1, 0, counts.of_events, event_slices),
                (labels, of_labels, positions, FIRST_LABEL_FIELD, counts.of_labels, label_slices),
            ]:
                found = cohorts.find(rows["time"][part], before + so_far[part])
                amounts = amounts_of(rows[part])
                for breakdown, indices in slices:
                    breakdown.add(found, indices[part], first_field, amounts)
                    if rows is events and breakdown is self.by_name.get(GROUP):
                        breakdown.add(found, indices[part], FIRST_LOG_FIELD, counts.of_magnitudes(rows[part]))
        for revised in filter(None, (batch.revised for batch in batches)):
            self._revise(revised)

    def forget_delays(self) -> None:
        self.delays, self.recent = Delays(), RecentLabels()

    def _revise(self, revised: Revised) -> None:
        """Corrects the counts in the cohorts of the labels' events. Delays stay those of the first labels."""
        rows = np.frombuffer(revised.labels, LABEL)
        amounts = counts.of_revised(rows)
        found = self.cohorts.find(rows["time"], np.array(revised.events_before))
        for breakdown, indices in self._slices(rows, [revised.slices]):
            breakdown.add(found, indices, FIRST_LABEL_FIELD, amounts)
            # A breakdown that was set up after the first label has nothing of it to take back.
            np.maximum(breakdown.counts, 0, out=breakdown.counts)

    def _slices(self, rows: Rows, names: Sequence[dict[str, Names]]) -> list[tuple[Breakdown, Indices]]:
        """Each breakdown that these rows are counted in, with the slice of each row. `names` is by batch."""
        found: list[tuple[Breakdown, Indices]] = [
            (self.by_magnitude, self.by_magnitude.slices(rows["magnitude"]))
        ]
        for name in names[0]:
            breakdown = self.by_name[name]
            found.append((breakdown, breakdown.slices([each[name] for each in names])))
        return found

    def _extend(self, times: Floats) -> None:
        """Starts and merges cohorts for the next events' times."""
        last_block, new_index = self.cohorts.blocks[-1], self.cohorts.extend(times)
        if self.cohorts.blocks[-1] != last_block:
            breakdowns: list[Breakdown] = [self.by_magnitude, *self.by_name.values()]
            for breakdown in breakdowns:
                breakdown.regroup(new_index, len(self.cohorts))


def _parts(cuts: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *cuts, None])]
