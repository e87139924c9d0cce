"""Feeds a backtest's input to one replay or several, and hands their results on."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter

from stream_cp.backtest.io.inputs import Inputs
from stream_cp.backtest.notices import Notices
from stream_cp.backtest.progress import progress_bar
from stream_cp.backtest.replay import Replay, batches
from stream_cp.engine.following import SharedJoin
from stream_cp.engine.operator import Operator
from stream_cp.engine.results import Results
from stream_cp.formats.codec import Decoded
from stream_cp.formats.records import Message

Sink = Callable[[Results], None]


class Run:
    """An operator, with its notices and whatever takes its results, and any others that share its join."""

    def __init__(self, operator: Operator, notices: Notices, sinks: Sequence[Sink]) -> None:
        self._join, self.notices, self._sinks = SharedJoin(operator), notices, [[*sinks, notices.add]]

    def add(self, follower: Operator, sinks: Sequence[Sink]) -> None:
        self._join.add(follower)
        self._sinks.append([*sinks])

    def apply(self, records: Sequence[Decoded], *, final: bool = False) -> None:
        for results, sinks in zip(self._join.apply(records, final=final), self._sinks, strict=True):
            for sink in sinks:
                sink(results)


# Each replay, with the runs that take the records which it has decoded and put in order.
Runs = Sequence[tuple[Replay, Sequence[Run]]]


def play(
    inputs: Inputs,
    runs: Runs,
    *,
    final: bool = True,
    stop_after: Callable[[list[Message]], bool] = lambda _: False,
) -> bool:
    """Reads the input once, and feeds it to every run. False if `stop_after` ended it early.

    Unless it is the `final` input, the labels that are not due yet go on waiting.
    """
    records, notices = 0, runs[0][1][0].notices
    with progress_bar() as show:
        for of_labels, messages in groupby(inputs.messages, attrgetter("on_labels_topic")):

            def limit(of_labels: bool = of_labels) -> int:
                return inputs.sources[-1].ready if of_labels else min(inputs.events.ready, notices.due)

            for batch in batches(messages, limit):
                _feed(batch, runs)
                show(inputs.share_read, records := records + len(batch))
                if stop_after(batch):
                    return False
    for replay, own in runs:
        for labels in replay.due_at_end(final=final):
            for run in own:
                run.apply(labels)
        for run in own:
            run.notices.finish(ended=final)
            if final:
                run.apply((), final=True)
    return True


@contextmanager
def without_collecting() -> Iterator[None]:
    """Reference counts free a batch's objects, so the garbage collector's passes would be wasted."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@without_collecting()
def _feed(batch: list[Message], runs: Runs) -> None:
    for replay, own in runs:
        records = replay.arrange(batch)
        for run in own:
            run.apply(records)
            if not batch[0].on_labels_topic:
                run.notices.after_batch(batch)
        del records
