"""A batch that is planned, and calibrated on arrays, gives what one record at a time gives."""

import pytest

from stream_cp.conformal.machines import planned
from stream_cp.engine import persistence
from stream_cp.engine.calibrate import FEWEST_PLANNED
from tests.engine.driver import Driver
from tests.engine.shifting import BY_CITY, LEVEL, adapting, messages, records

SETTINGS = [
    [],
    ["calibration.adapt=off", "labels.audit_fraction=0.5"],
    ["calibration.adapt=auto", BY_CITY],
    ["calibration.adapt=aci", "calibration.step=0.9"],  # with empty and with unbounded intervals
    [BY_CITY, "calibration.fallback=true", "calibration.max_groups=1"],
    [BY_CITY, "calibration.window_size=50", "labels.mature_after=20", "labels.default=0"],
    ["calibration.freeze_after=100", "calibration.pac_risk=0.1", "labels.max_pending=4"],
]


def served(settings, size):
    driver, given = Driver("regression", LEVEL, *settings), messages(records(silent=0.1))
    for start in range(0, len(given), size):
        driver.process(given[start : start + size])
    return driver


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_outputs_and_the_state_are_the_same(settings, monkeypatch):
    follow, plans = planned.follow, []
    monkeypatch.setattr(planned, "follow", lambda *given: plans.append(given) or follow(*given))
    plain = served(settings, FEWEST_PLANNED - 1)
    assert not plans
    for size in (FEWEST_PLANNED, 5_000):
        driver = served(settings, size)
        assert (driver.outputs, driver.alarms) == (plain.outputs, plain.alarms)
        assert [*persistence.snapshot(driver.operator, None)] == [*persistence.snapshot(plain.operator, None)]
    assert len(plans) > 10


def test_a_pool_starts_to_adapt_within_a_planned_batch():
    assert adapting(served([BY_CITY], 5_000)) == {("oslo", None)}
