"""Makes the `Kind` of answer that a config's `task` asks for."""

from typing import Any

from stream_cp.config.plugins import resolve
from stream_cp.config.schema import Config
from stream_cp.kinds import KINDS
from stream_cp.kinds.base import Kind


def kind_for(config: Config, partition: int = 0) -> Kind[Any]:
    """The config's kind, with a seed for this partition. Raises ValueError if options conflict."""
    settings = config.by_key()
    settings["calibration.seed"] += partition
    if ":" in (settings["calibration.score"] or ""):
        settings["calibration.score"] = resolve("calibration.score", settings["calibration.score"])
    return KINDS[config.task](settings)
