"""A coverage-guided fuzzer over every parser: `make fuzz`. It needs atheris, and stops at the first fault.

An input's first byte chooses a target, which gets the rest. A fault is any error but a clear refusal.
"""

import base64
import io
import json
import sys
import tempfile
import zipfile
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import atheris
import pandas as pd
from google.protobuf import descriptor_pb2, struct_pb2

with atheris.instrument_imports(include=["stream_cp"], enable_loader_override=False):
    # These are otherwise imported on first use, when it is too late to instrument them.
    import stream_cp.backtest.io.delimited
    import stream_cp.backtest.io.excel
    import stream_cp.backtest.io.parquet
    import stream_cp.formats.registry.avro
    import stream_cp.formats.registry.protobuf  # noqa: F401
    from stream_cp.backtest.io import state_file
    from stream_cp.backtest.replay import Replay
    from stream_cp.config.loading import load
    from stream_cp.engine import persistence
    from stream_cp.errors import RunError, UsageError
    from stream_cp.kafka.errors import ServiceDown
    from stream_cp.kafka.messages import Messages
    from tests.engine.driver import Driver
    from tests.kafka.consuming import TOPICS, received
    from tests.kafka.registry import JSON, StandIn, avro, framed
    from tests.pages import ROOT
    from tests.test_any_input import STORED, replay_file

SETUPS = [
    ["classification", "output.p_values=true"],
    ["classification", 'events.classes=["a", "b"]', "calibration.by_label=true", "events.group=g"],
    ["classification", "events.prediction=p_*", "events.id=@key.id"],
    ["regression", "events.time=t", "labels.mature_after=5s", "calibration.score=cqr"],
    ["regression", "model.factory=default", "model.schedule=continuous", "model.secret=x"],
    ["regression", "events.time=t", "events.time_format=%d/%m/%Y", "events.variant=g", "output.keep=g"],
    ["regression", "events.time=t", "calibration.sharpen=true", "monitor.slices=g"],
    ["regression", "events.time=t", "labels.wait=1s", "labels.max_pending=1", "labels.max_bytes=1000"],
    ["anomaly"],
    ["multilabel"],
]
ROW = {
    "id": 1,
    "prediction": {"a": 0.5, "lower": 0, "upper": 1},
    "label": 1,
    "g": "x",
    "t": "2024-01-01T00:00Z",
}
LINES = [
    json.dumps(ROW | {"p_a": 0.5, "features": {"a": 1, "b": "x y"}}).encode(),
    json.dumps(ROW | {"prediction": 0.5, "t": "31/01/2024"}).encode(),
    json.dumps(ROW | {"label": ["a"]}).encode(),
    json.dumps(
        {"schema": {}, "payload": {"op": "u", "source": {}, "after": ROW | {"prediction": "0.5"}}}
    ).encode(),
    b'{"id": 1, "label": "a"}\n{"id": 1, "prediction": [0.5, 0.5], "g": 1, "t": 5}',
]
TABLES = [b'Title\nid;Prediction;label\n1;0,5;1\n"2";1.500;NA\n', b"km,colour,label\n1,red,1\n2,?,0\n"]
TABLES += [b'id,prediction,label\n"a\nb", "{\'a\': np.float32(.5)}",a\nc,[0.5 0.5],1 517\nTotal,1,\n']
TABLES += [b'[{"id": "2024-01", "prediction": [{"label": "a", "score": 0.5}], "label": {"a": 1}}]']
FRAME = pd.DataFrame({"id": ["a", "b"], "prediction": [0.5, 0.25], "label": [1, None]})
SHEET = "xl/worksheets/sheet1.xml"


def saved(write):
    write(data := io.BytesIO())
    return data.getvalue()


WORKBOOK = zipfile.ZipFile(io.BytesIO(saved(FRAME.to_excel)))


def json_records(setup, data):
    driver = Driver(*setup, "calibration.confidence_level=0.5")
    for line in data.split(b"\n") * 2:
        try:
            driver.send(line, key=line)
        except UsageError:  # a database's row that the config must say more about
            return
    assert driver.regions or driver.dead_letters or driver.summary.waiting_labels or driver.tally
    summary = driver.summary
    assert summary.rejected == sum(letter["reason"] != "late_label" for letter in driver.dead_letters)
    ended = summary.expired + summary.unaudited_events + summary.left_out_events
    assert len(driver.regions) == len(driver.outcomes) + summary.pending + ended or setup == ["anomaly"]
    list(persistence.snapshot(driver.operator, None))


def framed_records(registry):
    """The target for Avro, Protobuf and framed JSON, and its seeds."""
    settings = [*TOPICS, registry.setting]
    messages = Messages(load(None, ["task=regression", *settings]))

    def target(data):
        records = [
            received("events", data),
            received("labels", data[5:], data, [("__value_schema_id", data)]),
        ]
        try:
            driver = Driver("regression", *settings).process(messages.of(records))
        except (ServiceDown, UsageError):  # a schema that is waited for, or one that needs a setting
            return
        assert driver.regions or driver.dead_letters or driver.summary.waiting_labels or driver.tally

    def protobuf(module, message):
        descriptor = base64.b64encode(module.DESCRIPTOR.serialized_pb).decode()
        entry = registry.register(module.__name__, descriptor, schemaType="PROTOBUF")
        return framed(entry["id"], b"\0" + message.SerializeToString())

    (struct := struct_pb2.Struct()).update(ROW | {"prediction": 0.5, "list": [None, True]})
    nested = descriptor_pb2.FileDescriptorSet()
    nested.file.add().ParseFromString(struct_pb2.DESCRIPTOR.serialized_pb)
    return target, [
        avro({"id": 1, "prediction": 2.0, "at": datetime(2024, 1, 1, tzinfo=UTC), "tags": ["a"]}),
        framed(JSON, LINES[1]),
        protobuf(struct_pb2, struct),
        protobuf(descriptor_pb2, nested),
    ]


def input_file(task, data):
    path.write_bytes(data)
    replay_file(path, task)


def sheet(data):
    """A sheet's XML, in a sound workbook. Changed bytes of a whole one seldom get past its checksums."""
    with zipfile.ZipFile(path, "w") as workbook:
        for name in WORKBOOK.namelist():
            workbook.writestr(name, data if name == SHEET else WORKBOOK.read(name))
    replay_file(path, "regression")


def config_file(data):
    path.write_bytes(data)
    with suppress(UsageError):
        load(path)


def stored_state(data):
    path.write_bytes(data)
    with suppress(RunError):
        state_file.load(path, Replay(load(None, ["task=regression"])))


def one_input(data):
    target, _ = targets[(data or b"\0")[0] % len(targets)]
    target(data[1:])


with tempfile.TemporaryDirectory() as name, StandIn() as stand_in:
    path, corpus = Path(name, "input"), Path(name, "corpus")
    files = [*LINES, *TABLES, saved(FRAME.to_parquet), saved(partial(FRAME.to_csv, compression="zip"))]
    targets = [
        *((partial(json_records, setup), LINES) for setup in SETUPS),
        framed_records(stand_in),
        *((partial(input_file, task), files) for task in ("classification", "regression", "multilabel")),
        (sheet, [WORKBOOK.read(SHEET)]),
        (config_file, [each.read_bytes() for each in (ROOT / "examples").rglob("*.toml")]),
        (stored_state, [STORED]),
    ]
    corpus.mkdir()
    for choice, (_, seeds) in enumerate(targets):
        for number, seed in enumerate(seeds):
            (corpus / f"{choice}-{number}").write_bytes(bytes([choice]) + seed)
    atheris.Setup([sys.argv[0], str(corpus), "-max_total_time=300", *sys.argv[1:]], one_input)
    atheris.Fuzz()
