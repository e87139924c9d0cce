"""The guard around confluent-kafka's `delete_records`, which in some releases frees its argument twice."""

import ctypes
import sys
from types import SimpleNamespace

import pytest

from stream_cp.kafka.clients.confluent.admin import delete_records


@pytest.mark.parametrize("takes_a_reference", [True, False])
def test_the_list_keeps_its_references(takes_a_reference):
    def library(offsets, **_):
        if takes_a_reference:
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(offsets))
        return "futures"

    offsets = []
    before = sys.getrefcount(offsets)
    assert delete_records(SimpleNamespace(delete_records=library), offsets) == "futures"
    after = sys.getrefcount(offsets)
    assert after == before
