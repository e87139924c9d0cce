import re
from pathlib import Path

import pytest

from stream_cp.config.loading import keys, load
from stream_cp.errors import UsageError


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, *overrides, encoding="utf-8"):
        (tmp_path / "config.toml").write_text(f'task = "regression"\r\n{text}', encoding=encoding)
        return load(tmp_path / "config.toml", overrides)

    return load_text


def test_overrides_win_and_need_no_quotes(load_text):
    overrides = ["calibration.smoothed=true", "labels.max_pending=1_000", "events.id=17", "labels.wait=2h"]
    config = load_text("labels.max_pending = 5", *overrides, "kafka.options.linger_ms=5")
    assert (config.calibration.smoothed, config.labels.max_pending, config.events.id) == (True, 1000, "17")
    assert (config.labels.wait, config.kafka.options) == ("2h", {"linger_ms": "5"})


def test_a_client_option_may_have_dots_in_its_name(load_text):
    text = '[kafka.options]\n"linger.ms" = 5\nfetch.wait.max.ms = 6\nclient.id = "a"\nclient.rack = "b"'
    options = load_text(
        text, "kafka.options.client.id=0x1F", 'kafka.options."socket.timeout.ms"=7'
    ).kafka.options
    assert options == {
        "linger.ms": 5,
        "fetch.wait.max.ms": 6,
        "client.id": "0x1F",
        "client.rack": "b",
        "socket.timeout.ms": "7",
    }


def test_the_environment_fills_in_text_and_numbers(load_text, monkeypatch):
    monkeypatch.setenv("LEVEL", "0.9")
    monkeypatch.setenv("ODD", 'a"b\\${LEVEL}')
    config = load_text('calibration.confidence_level = "${LEVEL}"\nevents.id = "x.${ODD}"')
    assert (config.calibration.confidence_level, config.events.id) == (0.9, 'x.a"b\\${LEVEL}')


def test_a_byte_order_mark_is_no_obstacle(load_text):
    assert load_text("", encoding="utf-8-sig").task == "regression"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[calibration]\nconfidence = 0.9", "did you mean calibration.confidence_level?"),
        ("smoothed = true", "did you mean calibration.smoothed?"),
        ("[label]\nwait = '1h'", "did you mean labels.wait?"),
        ("calibration.confidence_level = 95", "between 0 and 1"),
        ("calibration.freeze_after = 5", "needs 19 scores"),
        ("labels.max_pending = 0", "labels.max_pending: Expected `int` >= 1"),
        ("labels.wait = 'soon'", "labels: wait must be a duration"),
        ("events.id = '${NOT_SET_ANYWHERE}'", "events.id reads the environment variable NOT_SET_ANYWHERE"),
        ("metrics.address = '9464'", "a host and a port"),
        ("events.topic = 'two words'", "events.topic"),
        ("kafka.username = 'me'", "would not use the username"),
        ("output.p_values = true", "task is regression"),
        ("[calibration\n", "line 2"),
    ],
)
def test_a_mistake_is_named(load_text, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_text(text)


def test_a_config_never_prints_its_secrets():
    secrets = ["kafka.password=s3cret", "kafka.key_password=s3cret", "kafka.options.ssl_password=s3cret"]
    config = load(
        None,
        [
            "task=regression",
            "kafka.security_protocol=SASL_SSL",
            "kafka.username=me",
            "kafka.cert_file=me.pem",
            *secrets,
        ],
    )
    assert "s3cret" not in f"{config} {config!r}"


def test_the_manual_lists_exactly_the_keys():
    manual = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    assert set(re.findall(r"^\| `([\w.]+)` \|", manual, re.MULTILINE)) == set(keys())
