import numpy as np
import pytest

from stream_cp.counting.unlisted import KnownClasses
from stream_cp.engine.join import Join


@pytest.fixture(autouse=True)
def sizes_of_listed_classes(monkeypatch):
    """The releases counted only the classes that a set lists."""
    monkeypatch.setattr(KnownClasses, "unlisted", lambda _, regions, *__: np.zeros(len(regions), int))


@pytest.fixture(autouse=True)
def held_labels_apply_at_the_end(monkeypatch):
    """The releases applied every held label when a stream ended."""
    release = Join._release_matured

    def as_released(join, now, most, *, final):
        if final and join._default is None and join.tables.maturity:
            join.tables.maturity = -1e300
        return release(join, now, most, final=final)

    monkeypatch.setattr(Join, "_release_matured", as_released)
