"""Formats numbers as text, so that the terminal, the report and `check` all show them alike."""

_UNITS = {"days": 86_400, "hours": 3_600, "minutes": 60}


def duration(seconds: float) -> str:
    """A duration in the largest unit of which there is at least one.

    >>> [duration(seconds) for seconds in (0.025, 20, 5_400, 1e9)]
    ['0.025 seconds', '20.0 seconds', '1.5 hours', '11,574.1 days']
    """
    if seconds < 1:
        return "1.0 seconds" if seconds >= 0.995 else f"{seconds:.2g} seconds"
    unit = next((unit for unit, length in _UNITS.items() if seconds >= length), "seconds")
    return f"{seconds / _UNITS.get(unit, 1):,.1f} {unit}"


def roughly(count: float) -> int:
    """Rounds an estimate to two significant digits.

    >>> roughly(18_349.5)
    18000
    """
    return round(float(f"{count:.2g}"))


def error_rate(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def target(share: float) -> str:
    return f"target {100 * share:.4g}%"


def mean_size(size: float | None) -> str:
    return "-" if size is None else f"{size:.4g}"
