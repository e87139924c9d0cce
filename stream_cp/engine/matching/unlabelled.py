"""The matcher for a kind that takes no labels: each event's score joins the pool as soon as it is judged."""

from stream_cp.engine.matching.plain import Matcher
from stream_cp.formats.records import Record


class UnlabelledMatcher(Matcher):
    """Gives each event its own score as its label, so nothing waits."""

    def on_event(self, event: Record, time: float) -> bool:
        before = self.events
        if not super().on_event(event, time):
            return False
        if self.events > before:  # the event got an answer, so it is not a duplicate
            score = self.join.waiting[event.id][1].prediction
            self.on_label(Record(event.id, event.time, event.message, score), time)
            self._tick_labels(time)
        return True
