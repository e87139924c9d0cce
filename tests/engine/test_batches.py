"""Where batches are cut changes nothing. A batch of one record is the reference."""

from functools import cache
from itertools import pairwise

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from stream_cp.backtest.replay import Replay, batches
from stream_cp.config.loading import load
from stream_cp.engine import persistence
from stream_cp.engine.operator import Operator
from stream_cp.formats.outputs import encode
from stream_cp.formats.records import Message, Record
from tests.engine.driver import encoded, messages
from tests.golden import label_rules
from tests.golden.cases import CASES, stream

EVENTS = 150
cuts = st.lists(st.integers(0, 2 * EVENTS), max_size=12).map(sorted)


def settings_of(name):
    if name in CASES:
        return CASES[name].all_settings
    task, _, own = label_rules.CASES[name]
    return label_rules.settings_of(task, own)


def takes_labels(name):
    return "task=anomaly" not in settings_of(name)


def pieces(name, seed, cuts):
    if name in CASES:
        records = messages(stream(CASES[name], seed, EVENTS))
    else:
        records = messages(label_rules.stream(*label_rules.CASES[name], seed, EVENTS))
    return [records[start:stop] for start, stop in pairwise([0, *cuts, len(records)])]


def everything(operator, all_results):
    """A batch gives its alarms lane by lane, so only each variant's own are in order."""
    outputs = [text for results in all_results for text in encoded(results)]
    alarms = [alarm for results in all_results for alarm in results.alarms]
    alarms.sort(key=lambda each: each[0].message.partition(":")[0] if operator.config.events.variant else "")
    sizes = [size for results in all_results for size in results.served.sizes]
    return outputs, alarms, sizes, state(operator)


def state(operator):
    """A hosted model's pickle varies with the identity of equal strings, so its pools stand in for it."""
    if operator.config.labels.revise_within:  # a batch adds its corrections last, which rounds otherwise
        for totals in (lane.totals for lane in operator.lanes.values()):
            totals.interval_scores = round(totals.interval_scores[0], 6), totals.interval_scores[1]
    saved = next(iter(operator.lanes.values())).predictor.save()
    tables = {name: [*table.entries()] for name, table in operator.tables.store.items()}
    if "models" in saved.notes:
        return {name: list(scores) for name, scores in saved.scores.items()}, tables, operator.stats().tally
    return b"".join(persistence.snapshot(operator, None))


def served(name, seed, cuts):
    config = load(None, [*settings_of(name), *["labels.topic=labels"] * (seed % 2 and takes_labels(name))])
    operator, follower = Operator(config, timed=True), Operator(config, timed=True)
    operator.start_journals()
    results = []
    for batch in pieces(name, seed, cuts):
        results.append(operator.process(batch))
        persistence.Loader(follower).feed(persistence.delta(operator, None))
    assert follower.stats().tally == operator.stats().tally
    followed = [[*table.entries()] for part in follower.parts() for table in part.tables.store.values()]
    return everything(operator, results), followed


def replayed(name, seed, cuts):
    run = Replay(load(None, settings_of(name)), delay=3 * (seed % 2 and takes_labels(name)))
    in_a_file = [
        [Message(message.value, position=message.position) for message in batch]
        for batch in pieces(name, seed, cuts)
    ]
    return everything(run.operator, [*map(run.feed, in_a_file), run.finish()])


@cache
def one_at_a_time(host, name, seed):
    return host(name, seed, range(5 * EVENTS))


@pytest.mark.parametrize("host", [served, replayed])
@pytest.mark.parametrize("name", [*CASES, *label_rules.CASES])
@settings(max_examples=5, phases=[Phase.generate])
@given(seed=st.integers(0, 1), cuts=cuts)
def test_outputs_and_state_are_equal_wherever_batches_are_cut(host, name, seed, cuts):
    assert host(name, seed, cuts) == one_at_a_time(host, name, seed)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("name", [*CASES, *label_rules.CASES])
def test_an_open_batch_gives_what_a_whole_one_does(name, timed):
    def run(apply):
        operator = Operator(load(None, settings_of(name)), timed=timed)
        decoded = map(operator.decode, pieces(name, 0, range(0, 3 * EVENTS, 45)))
        usable = ([each for each in records if type(each) is Record] for records in decoded)
        results = [apply(operator, records) for records in usable]
        return [[*map(encode, each.records(dead_letters=False))] for each in results], state(operator)

    def in_pairs(operator, records):
        operator.begin_open(len(records))
        for start in range(0, len(records), 2):
            operator.join_more(records[start : start + 2])
        return operator.end_open()

    assert run(in_pairs) == run(Operator.apply)


def test_the_records_before_a_read_error_are_still_given():
    def failing():
        yield from [Message(b"{}")] * 3
        raise OSError

    given = batches(failing())
    assert len(next(given)) == 3
    with pytest.raises(OSError, match=r"^$"):
        next(given)
