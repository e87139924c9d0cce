import os
from contextlib import ExitStack

import pytest

from tests.kafka.broker import Broker, missing
from tests.kafka.deployment import CLIENT, CLIENTS, Deployment
from tests.kafka.rig import Rig

on_both_clients = pytest.mark.parametrize("client", CLIENTS)


def need(*programs):
    if problem := missing(*programs):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(problem)


@pytest.fixture(scope="session")
def java():
    need("java", "mvn")


@pytest.fixture(scope="session")
def address(request, tmp_path_factory):
    if given := os.environ.get("STREAM_CP_TEST_KAFKA"):
        yield given
        return
    request.getfixturevalue("java")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker.address


@pytest.fixture
def client():
    return CLIENT


@pytest.fixture
def deploy(address, tmp_path, client):
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            Deployment(address, tmp_path, *arguments, client=client, **options)
        )


@pytest.fixture
def rig(address, tmp_path, client):
    with Rig(address, tmp_path, client=client) as rig:
        yield rig
