import numpy as np
import pytest

from stream_cp.counting.unlisted import KnownClasses


@pytest.fixture(autouse=True)
def sizes_of_listed_classes(monkeypatch):
    """The releases counted only the classes that a set lists."""
    monkeypatch.setattr(KnownClasses, "unlisted", lambda _, regions, *__: np.zeros(len(regions), int))
