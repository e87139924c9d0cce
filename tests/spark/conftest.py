import pytest

from tests.spark.local import session


@pytest.fixture(scope="session")
def spark():
    with session() as spark:
        yield spark
