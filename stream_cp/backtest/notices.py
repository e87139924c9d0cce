"""What a backtest says while it runs: trouble with the input, as soon as it shows."""

import json
import reprlib
from collections.abc import Callable

from stream_cp.backtest.io.inputs import Inputs
from stream_cp.config import rules
from stream_cp.engine.entries import LABELS, oldest
from stream_cp.engine.operator import Operator
from stream_cp.engine.results import Results
from stream_cp.errors import UsageError
from stream_cp.formats.outputs import LATE_LABEL
from stream_cp.formats.records import KEPT, Message, Served
from stream_cp.kinds import KINDS
from stream_cp.monitoring import input_warnings

REJECTIONS_SHOWN = 5
# The records before the first check. Each later one waits for as many again, up to the longest gap.
FIRST_CHECK, _LONGEST_GAP = 1_000, 32_000

Say = Callable[[str], None]


class Notices:
    """Says the first few rejections, and each kind of warning once. With `alarms`, also the first of each."""

    def __init__(self, operator: Operator, say: Say, *, alarms: bool = False) -> None:
        self._operator, self._say, self._alarms = operator, say, alarms
        self._records = self._rejected = 0
        self._next_check = FIRST_CHECK
        self._said: set[object] = set()
        self._never_kept = [*operator.config.output.kept_paths]
        self._lacks_thresholds = bool(operator.config.events.threshold)

    @property
    def due(self) -> int:
        """The records until the next check. Batches end there, so that warnings do not depend on them."""
        return self._next_check - self._records

    def add(self, results: Results) -> None:
        letters, served = results.dead_letters, results.served.rows.objects
        rejected = [letter for letter in letters if letter.reason != LATE_LABEL]
        for letter in rejected[: max(REJECTIONS_SHOWN - self._rejected, 0)]:
            self._say(letter.notice)
        self._rejected += len(rejected)
        for alarm, source in results.alarms if self._alarms else ():
            self._say_once(alarm.kind, f"first {alarm.kind} alarm near {source.place}")
        if served and self._operator.timed and "times" not in self._said:
            self._said.add("times")
            time, event = served[0].time, served[0].event
            if warning := input_warnings.time_in_days(time, self._operator.config):
                self._say(f"warning at {event.message.source.place}: {warning}")
        for row in served if self._never_kept else ():
            kept = json.loads((row.slices or {}).get(KEPT, "{}"))
            self._never_kept = [path for path in self._never_kept if kept.get(path) is None]
        if self._lacks_thresholds:
            self._lacks_thresholds = not any(type(row.event.input) is Served for row in served)

    def after_batch(self, batch: list[Message]) -> None:
        self._records += len(batch)
        if self._records >= self._next_check:
            self._next_check += min(self._next_check, _LONGEST_GAP)
            stats = self._operator.stats()
            for check in (input_warnings.mostly_rejected, input_warnings.labels_unmatched):
                if warning := check([stats]):
                    self._say_once(check, f"warning at {batch[-1].source.place}: {warning}")

    def finish(self, *, ended: bool) -> None:
        """Gives the last notices. Call before the stream's last step, if it has `ended`."""
        if (more := self._rejected - REJECTIONS_SHOWN) > 0:
            self._say(f"rejected {more:,} more: stream-cp replay --dead-letters FILE keeps them all")
        if warning := input_warnings.lookalike_names([self._operator.stats()]):
            self._say(f"warning: {warning}")
        for path in self._never_kept if self._operator.tables.events else ():
            self._say(f"warning: no event has the field {path!r} of output.keep")
        if self._lacks_thresholds and self._operator.tables.events:
            field = self._operator.config.events.threshold
            self._say(f"warning: no event has the field {field!r} of events.threshold")
        is_news = input_warnings.labels_unmatched not in self._said
        if ended and is_news and (early := oldest(self._operator.tables.early.table)):
            label = LABELS.unpack([early[1]])[0].record
            self._say(
                f"warning at {label.message.source.place}: no event has the id {reprlib.repr(label.id)} of"
                f" this label. {self._why_a_label_may_lack_its_event()}"
            )

    def _why_a_label_may_lack_its_event(self) -> str:
        if self._rejected:
            return "Its event may be among the rejected records"
        prediction = self._operator.config.events.prediction
        return f"Among the events, a row with no {prediction!r} counts as a label"

    def _say_once(self, subject: object, text: str) -> None:
        if subject not in self._said:
            self._said.add(subject)
            self._say(text)


def announce(inputs: Inputs, delay: int, say: Say) -> None:
    """Says what was assumed because the config is silent. Refuses a delay for a task that has no labels."""
    if delay and not KINDS[task := inputs.configs[0].task].takes_labels:
        raise UsageError(f"a delay is given, but task is {task}: it takes no labels")
    idle = [rules.idle_settings(each, timed=each.events.time is not None) for each in inputs.configs]
    for notice in idle[0]:
        if all(notice in each for each in idle):
            say(notice)
    if inputs.features:
        say(
            f"No predictions in {inputs.events.name}: a default model learns from"
            f" {reprlib.repr(inputs.features)}. If one of these is the prediction, name it with --prediction"
            " (p_* takes several)."
        )
    if len(inputs.sources) > 1 and not (inputs.configs[0].labels.time or delay):
        say(
            f"Each label in {inputs.sources[1].name} is applied just after its event. If labels came later,"
            " set labels.time or a delay."
        )
