"""Options that several commands take."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

KafkaConfig = Annotated[
    Path, Argument(metavar="CONFIG", help="A TOML file that names the brokers and the topics.")
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a config key, as in calibration.smoothed=true."),
]
ConfidenceLevel = Annotated[
    float | None,
    Option(metavar="LEVEL", help="The share of regions that must contain the true label.  [default: 0.95]"),
]
ReportFile = Annotated[
    Path | None, Option("--report", metavar="FILE", help="Write an HTML page with plots and a verdict.")
]
WarmStart = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Past predictions with their labels, to calibrate from the first event. Fills only empty pools.",
    ),
]
JsonLogs = Annotated[bool, Option("--json-logs", help="Log one JSON object a line.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]


def as_overrides(flags: Mapping[str, object]) -> list[str]:
    """Turns a map from config keys to flags' values into KEY=VALUE, as for `--set`. None is left out."""
    return [
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in flags.items() if value is not None
    ]
