"""Any record, file, config or stored state gives a result or a clear error, and never a traceback.

The tests count how far their examples get, so that they cannot decay into testing only the first check.
"""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cp.backtest.io import state_file
from stream_cp.backtest.io.inputs import Data, Inputs
from stream_cp.backtest.replay import Replay
from stream_cp.config.loading import keys, load
from stream_cp.errors import RunError, UsageError
from stream_cp.formats.records import Message
from stream_cp.monitoring.summary import Summary
from stream_cp.monitoring.verdict import verdict
from tests import inputs
from tests.engine.driver import Driver, encoded

STORED = (Path(__file__).parent / "files" / "stored" / "format-1-regression.state").read_bytes()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("any") / "input"


def replay_file(path, task):
    """The statistics at the end of the file, or None if it is refused."""
    config = load(None, [f"task={task}", "calibration.confidence_level=0.5"])
    with suppress(UsageError, RunError), Inputs(Data(path), [config]) as inputs:
        run = Replay(inputs.configs[0])
        encoded(run.feed([*inputs.messages]))
        encoded(run.finish())
        return run.operator.stats()


def holds(region, label):
    """Whether a region, as JSON, holds a label that its prediction names."""
    if "set" in region:
        return label in region["set"]
    lower, upper = region["lower"], region["upper"]
    return (lower is None or lower <= label) and (upper is None or label <= upper)


def test_any_record_is_either_used_or_rejected():
    reached = Counter()

    @settings(max_examples=400)
    @given(inputs.TASKS, st.sampled_from(["none"] * 7 + ["field"] * 3 + ["bytes", "junk"]), st.data())
    def check(task, fault, data):
        driver = Driver(task, "calibration.confidence_level=0.5")
        driver.send(data.draw(inputs.events(task, "warms the pool"))).forget_outputs()
        record = data.draw(inputs.events(task, "e"))
        faulty = {
            "none": st.just(record),
            "field": inputs.with_a_field_changed(record),
            "bytes": inputs.with_bytes_changed(json.dumps(record).encode()),
            "junk": inputs.JUNK,
        }
        driver.send(data.draw(faulty[fault]))

        assert len(driver.regions) + len(driver.dead_letters) + driver.summary.waiting_labels == 1
        assert len(driver.outcomes) <= len(driver.regions)
        assert driver.outcomes or fault != "none"
        for region, outcome in zip(driver.regions, driver.outcomes, strict=False):
            assert region["status"] == "calibrated"
            if not region.get("includes_unknown"):
                assert outcome["covered"] == holds(region, outcome["label"])
        reached.update(examples=1, outcome=len(driver.outcomes), rejection=len(driver.dead_letters))

    check()
    assert reached["outcome"] > reached["examples"] / 3
    assert reached["rejection"] > reached["examples"] / 10


def test_any_file_is_either_replayed_or_refused(path):
    reached = Counter()

    @settings(max_examples=300)
    @given(inputs.TASKS, st.sampled_from(["none"] * 2 + ["field"] * 3 + ["bytes"] * 3 + ["junk"]), st.data())
    def check(task, fault, data):
        records = [data.draw(inputs.events(task, f"e{n}")) for n in range(data.draw(st.integers(3, 6)))]
        if fault == "field":
            at = data.draw(st.integers(0, len(records) - 1))
            records[at] = data.draw(inputs.with_a_field_changed(records[at]))
        content = data.draw(inputs.JUNK if fault == "junk" else inputs.files(records))
        path.write_bytes(data.draw(inputs.with_bytes_changed(content)) if fault == "bytes" else content)

        stats = replay_file(path, task)
        summary = stats and Summary.of(stats)
        if stats is not None:
            _, headline, findings, notes, *_ = verdict(stats)
            assert all(each.endswith(".") for each in [headline, *(f.message for f in findings), *notes])
        if fault == "none":
            assert (summary.events, summary.joined, summary.rejected) == (len(records), len(records), 0)
        reached.update(
            examples=1,
            outcome=bool(summary and summary.judged),
            rejection=bool(not summary or summary.rejected),
        )

    check()
    assert reached["outcome"] > reached["examples"] / 2
    assert reached["rejection"] > reached["examples"] / 10


# Each of these is valid alone, for either task.
VALID_SETTINGS = {
    "calibration.confidence_level": ["0.5", "0.99", "1e-9"],
    "calibration.smoothed": ["true"],
    "calibration.never_empty": ["true"],
    "calibration.seed": ["0", "7"],
    "calibration.window_size": ["100"],
    "calibration.adapt": ['"off"', '"aci"', '"auto"'],
    "labels.wait": ['"1ms"', '"7d"'],
    "labels.max_pending": ["1"],
    "labels.max_settled": ["1"],
    "labels.audit_fraction": ["0.99"],
    "events.group": ['"shop"'],
}
ANY_VALUE = st.sampled_from(
    [
        *("0", "-1", "1", "0.5", "1e400", "nan", "inf", "9" * 30, "true", "2024-01-01"),
        *('""', '"a"', '"a:b"', '"*"', '"@key."', '"7d"', '"auto"', '"\\u0000"'),
        *("[]", "[1, 2]", '["a"]', "[nan, nan]", "[[1]]", "{}", "{a = 0.5}"),
    ]
)
VALID_LINES = st.fixed_dictionaries(
    {}, optional={key: st.sampled_from(values) for key, values in VALID_SETTINGS.items()}
)
ANY_KEY = st.sampled_from(sorted(keys().keys() - {"task"}))


def test_any_config_either_serves_or_is_refused(path):
    reached = Counter()

    @settings(max_examples=600)
    @given(inputs.TASKS, VALID_LINES, st.sampled_from(["none"] * 3 + ["value"] * 5 + ["text"]), st.data())
    def check(task, values, fault, data):
        if fault == "value":
            values[data.draw(ANY_KEY)] = data.draw(ANY_VALUE)
        lines = [f'task = "{task}"', *map(" = ".join, values.items())]
        if fault == "text":
            lines.append(data.draw(st.text()))
        path.write_text("\n".join(lines), errors="surrogatepass")
        reached["examples"] += 1
        try:
            run = Replay(load(path))
        except UsageError as error:
            run, message = None, str(error)
        if run is None:
            assert fault != "none", message
            assert len(message) > 10
            reached["refusal"] += 1
            return
        event = json.dumps({"id": "e", "prediction": 0.5, "label": 1, "shop": "a"}).encode()
        run.feed([Message(event)])
        run.finish()
        reached["outcome"] += Summary.of(run.operator.stats()).joined

    check()
    assert reached["outcome"] > reached["examples"] / 4
    assert reached["refusal"] > reached["examples"] / 4


@settings(max_examples=300)
@given(st.integers(0, len(STORED)), st.integers(0, 40), st.binary(max_size=8))
def test_any_damage_to_a_state_file(path, at, cut, inserted):
    damaged = STORED[:at] + inserted + STORED[at + cut :]
    path.write_bytes(damaged)
    if damaged != STORED:
        with pytest.raises(RunError, match="the state in"):
            state_file.load(path, Replay(load(None, ["task=regression"])))
    assert path.read_bytes() == damaged
