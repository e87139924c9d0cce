"""The routes, the limits and the guard of `stream-cp serve`."""

import asyncio
import json
import shutil
import socket
from base64 import b64encode

import jsonschema
import pytest
from openapi_spec_validator import validate

from stream_cp import Job
from stream_cp.config.kind import kind_for
from stream_cp.config.loading import from_settings
from stream_cp.job.calls import Call
from stream_cp.job.host import Host
from stream_cp.serve.batching import Batcher
from stream_cp.serve.openapi import MAX_BODY_BYTES, MAX_RECORDS, document
from tests import browser
from tests.command import stream_cp
from tests.job.streams import TASKS, config_of, is_event, records, send
from tests.kafka.deployment import wait_for
from tests.serve.service import Service, write_config

CONFIG = {"task": "regression", "events.prediction": "estimate", "events.label": "minutes"}
TOKEN = "a-token-of-some-length"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_config(tmp_path_factory.mktemp("serve") / "job.toml", CONFIG)


@pytest.fixture(scope="module")
def service(config):
    with Service(config) as service:
        yield service


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/predict", {"id": "bad", "estimate": "soon"}, "'estimate'"),
        ("/predict", {"estimate": 1}, "'id'"),
        ("/predict", b"", "JSON"),
        ("/predict", b"[{", "JSON"),
        ("/predict", b"[" * 100_000, "JSON"),
        ("/predict", b"null", "object"),
        ("/predict", b'{"id": "\xff", "estimate": 1}', "JSON"),
        ("/predict", b'{"id": "\\ud800", "estimate": 1}', "'id'"),
        ("/label", {"id": "bad", "minute": 1}, "'minutes'"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_record_gets_a_422_that_names_the_field(service, path, body, named):
    status, answer = service.request(path, body)
    assert (status, named in answer["error"]) == (422, True), answer


def test_a_bad_record_in_a_list_does_not_stop_the_rest(service):
    events = [
        {"id": "l1", "estimate": 1},
        {"id": "l2", "estimate": float("nan")},
        7,
        {"id": "l3", "estimate": 3},
    ]
    answers = service.post("/predict", events)
    assert [each.get("id") or each["reason"] for each in answers] == [
        "l1",
        "bad_prediction",
        "bad_json",
        "l3",
    ]
    outcomes = service.post("/label", [{"id": "l3", "minutes": 1}, {"id": "l2", "minutes": 1}])
    assert [each and each["id"] for each in outcomes] == ["l3", None]
    assert service.post("/label", []) == []


def test_a_file_that_begins_with_a_byte_order_mark_is_read(service):
    assert service.post("/predict", b'\xef\xbb\xbf \r\n[{"id": "m", "estimate": 1}]\r\n')[0]["id"] == "m"


def test_too_much_gets_a_413_and_changes_nothing(service):
    before = service.get("/summary")
    assert service.request("/predict", [{"id": id, "estimate": 1} for id in range(MAX_RECORDS + 1)])[0] == 413
    assert service.request("/predict", {"id": "big", "estimate": 1, "note": "x" * 2_000_000})[0] == 413
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
    unsent = b"Content-Length: %d\r\n\r\n" % (MAX_BODY_BYTES + 1)
    unended = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (
        MAX_BODY_BYTES + 1,
        b" " * (MAX_BODY_BYTES + 1),
    )
    for rest in (unsent, unended):
        with socket.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
            connection.sendall(head + rest)
            assert connection.recv(12) == b"HTTP/1.1 413"
    assert service.get("/summary") == before
    assert (
        len(service.post("/predict", [{"id": id, "estimate": 1} for id in range(MAX_RECORDS)])) == MAX_RECORDS
    )


def test_the_other_routes(service):
    service.post("/predict", {"id": "routes", "estimate": 1, "minutes": 2})
    assert service.get("/healthz") == service.get("/readyz") == "ok\n"
    assert service.get("/thresholds")[0]["pool_size"] == service.get("/summary")["pool_size"] > 0
    assert f'stream_cp_pool_size{{partition="0"}} {service.get("/summary")["pool_size"]}.0' in service.get(
        "/metrics"
    )
    assert service.get("/openapi.json")["components"]["schemas"]["event"]["required"] == ["id", "estimate"]
    assert [service.request(path)[0] for path in ("/predict", "/nothing")] == [405, 404]


def test_with_no_token_a_web_page_can_neither_post_nor_read_under_its_own_name(service):
    event = {"id": "page", "estimate": 1}
    assert service.request("/predict", event, Origin="https://example.com")[0] == 403
    hosts = "example.com", "127.0.0.1.example.com", "[", "localhost:1", "[::1]:1"
    assert [service.request("/summary", Host=each)[0] for each in hosts] == [403, 403, 403, 200, 200]


def test_a_token_is_asked_for_everywhere_but_the_health_checks(config):
    basic = "Basic " + b64encode(f"anyone:{TOKEN}".encode()).decode()
    with Service(config, token=TOKEN) as service:
        paths = service.request("/openapi.json", Authorization=f"Bearer {TOKEN}")[1]["paths"]
        refused = {
            path for path in paths if service.request(path, {} if "post" in paths[path] else None)[0] == 401
        }
        assert paths.keys() - refused == {"/healthz", "/readyz"}
        given = "Bearer wrong", "Basic ???", "Bearer é", basic
        statuses = [service.request("/summary", Authorization=each, Host="example.com")[0] for each in given]
        assert statuses == [401, 401, 401, 200]
    assert TOKEN not in service.log


def test_an_address_past_loopback_needs_a_token_before_anything_listens(config, monkeypatch):
    assert "STREAM_CP_TOKEN" in stream_cp("serve", config, "--address=0.0.0.0:0", status=2).stderr
    monkeypatch.setenv("STREAM_CP_TOKEN", "")
    assert "STREAM_CP_TOKEN" in stream_cp("serve", config, "--address=127.0.0.1:0", status=2).stderr


def test_a_port_or_a_directory_that_is_in_use_is_refused_and_a_signal_stops_it_cleanly(config, tmp_path):
    directory = f"--set=state.directory={tmp_path}"
    with Service(config, directory) as service:
        service.post("/predict", {"id": "a", "estimate": 1})
        assert (
            "--address" in stream_cp("serve", config, f"--address=127.0.0.1:{service.port}", status=1).stderr
        )
        assert "in use" in stream_cp("serve", config, "--address=127.0.0.1:0", directory, status=1).stderr
        assert service.stop() == 0
    assert json.loads(stream_cp("state", config, directory, "--json").stdout)["pending"] == 1


def test_requests_that_come_together_share_one_call_of_the_job(monkeypatch):
    host, sizes = Host(CONFIG, None, print, print), []
    monkeypatch.setattr(
        host, "answer", lambda calls, answer=host.answer: sizes.append(len(calls)) or answer(calls)
    )

    async def together():
        batcher = Batcher(host)
        calls = [Call(False, json.dumps({"id": id, "estimate": id}).encode()) for id in range(5)]
        return await asyncio.gather(
            batcher.submit(calls[:1]), batcher.submit(calls[1:]), batcher.submit(calls[:1])
        )

    ids = [[region["id"] for (region,) in replies] for replies in asyncio.run(together())]
    assert (ids, sizes, host.summary()["duplicate_events"]) == ([["0"], [*"1234"], ["0"]], [6], 0)


@pytest.mark.parametrize("task", TASKS)
def test_the_openapi_document_is_valid_and_describes_the_real_records(task):
    config, job = from_settings(config_of(task)), Job(config_of(task))
    validate(described := document(config, kind_for(config), has_token=True))
    schemas = described["components"]["schemas"]

    def validator(name):
        return jsonschema.Draft202012Validator(described | schemas[name] | {"additionalProperties": False})

    for record in records(task, events=60):
        given, answer = ("event", "region") if is_event(record) else ("label", "outcome")
        validator(given).validate(record)
        validator(answer).validate(send(job, record))
    assert not validator("event").is_valid({"id": "a", "prediction": 0.5, "at": 1})


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.slow
def test_the_live_page_follows_the_stream_and_shows_markup_as_text(config):
    name = '<img src=x onerror="document.title=1"><b>bold</b></td><script>document.title=2</script>'

    def feed(first):
        service.post(
            "/predict",
            [
                {"id": id, "estimate": 0, "minutes": id % 7, "shop": [name, "plain"][id % 2]}
                for id in range(first, first + 200)
            ],
        )

    with Service(config, "--set=events.group=shop") as service:
        assert "Nothing to plot yet" in service.get("/")
        feed(0)
        with browser.opened(f"http://127.0.0.1:{service.port}/") as evaluate:
            wait_for(lambda: "of 200 events" in (evaluate("document.body.innerText") or ""), 60)
            feed(200)
            wait_for(lambda: "of 400 events" in (evaluate("document.body.innerText") or ""), 60)
            wait_for(lambda: evaluate("document.readyState") == "complete")
            assert name in evaluate("document.body.textContent")
            assert evaluate("document.title") == "stream-cp: job.toml"
            assert evaluate("document.querySelectorAll('script, td img, td b').length") == 0
            assert evaluate("[...document.images].filter(each => each.naturalWidth).length") >= 3
