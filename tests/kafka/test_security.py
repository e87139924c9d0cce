"""TLS and SASL, against a broker that demands them."""

import os
import subprocess

import pytest

from tests.kafka.broker import Broker
from tests.kafka.conftest import need, on_both_clients
from tests.kafka.deployment import Deployment, labelled

PASSWORD = "c0rrect-horse"


@pytest.fixture(scope="module")
def secure(java, tmp_path_factory):
    """One self-signed certificate serves as the authority, the broker's and the client's."""
    need("openssl")
    folder = tmp_path_factory.mktemp("secure")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    for command in [
        f"{request} -keyout key.pem -out cert.pem",
        f"openssl pkcs8 -topk8 -in key.pem -out locked.pem -passout pass:{PASSWORD}",
    ]:
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_text((folder / "key.pem").read_text() + (folder / "cert.pem").read_text())
    modules = "org.apache.kafka.common.security"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "cert.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    }
    listeners = {name: name for name in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
    for listener in ("sasl_ssl", "sasl_plaintext"):
        jaas = f"listener.name.{listener}.%s.sasl.jaas.config"
        properties[jaas % "plain"] = f'{modules}.plain.PlainLoginModule required user_worker="{PASSWORD}";'
        for bits in (256, 512):
            properties[jaas % f"scram-sha-{bits}"] = f"{modules}.scram.ScramLoginModule required;"
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=worker,password={PASSWORD}]" for bits in (256, 512)]
    with Broker(folder, listeners=listeners, properties=properties, format_options=users) as broker:
        yield broker


@pytest.fixture
def start(secure, tmp_path, client):
    def start(protocol, password=PASSWORD, trust=True, **settings):
        settings |= {"security_protocol": protocol, "bootstrap_servers": secure.addresses[protocol]}
        if "SASL" in protocol:
            settings |= {"username": "worker", "password": "${SECRET}"}
        if "SSL" in protocol and trust:
            settings["ca_file"] = secure.folder / "cert.pem"
        if protocol == "SSL":
            settings |= {"cert_file": secure.folder / "cert.pem", "key_file": secure.folder / "locked.pem"}
            settings["key_password"] = "${SECRET}"
        overrides = [f"kafka.{name}={value}" for name, value in settings.items()]
        return deployment.start(*overrides, environment=os.environ | {"SECRET": password})

    with Deployment(secure.address, tmp_path, client=client) as deployment:
        deployment.send(labelled(range(5)))
        yield start


@on_both_clients
@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", "PLAIN"),
        ("SASL_SSL", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
    ],
)
def test_a_worker_signs_in_and_keeps_its_secret(start, protocol, mechanism):
    worker = start(protocol, sasl_mechanism=mechanism)
    worker.wait_for("labels_total", 5, result="joined")
    pages = [worker.get(path)[1] for path in ("/metrics", "/readyz", "/healthz")]
    worker.stop()
    assert PASSWORD not in "".join([worker.log, *pages])


@on_both_clients
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_named_but_not_shown(start, mechanism):
    worker = start("SASL_SSL", "wr0ng-horse", sasl_mechanism=mechanism)
    assert "Authentication" in worker.failure()
    assert "horse" not in worker.log


def test_a_wrong_key_password_is_named_but_not_shown(start):
    worker = start("SSL", "wr0ng-horse")
    assert "key_password" in worker.failure(status=2)
    assert "horse" not in worker.log


@on_both_clients
def test_an_untrusted_broker_is_refused(start):
    assert "certificate verify failed" in start("SASL_SSL", trust=False).failure()
