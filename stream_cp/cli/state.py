"""`stream-cp state`: what a job's changelog, its directory or a replay's state file holds."""

import json
from pathlib import Path
from typing import Annotated

from rich.console import Console
from typer import Argument, Option

from stream_cp.backtest.io import state_file
from stream_cp.cli.options import AsJson, Overrides
from stream_cp.cli.reporting import say
from stream_cp.config import loading
from stream_cp.errors import RunError
from stream_cp.report.state import state_view


def state(
    source: Annotated[
        Path,
        Argument(
            metavar="SOURCE", help="A job's config, its state.directory, or a file from replay --state."
        ),
    ],
    id: Annotated[
        str | None, Option("--id", metavar="ID", help="Show only what is stored for the event with this id.")
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show what a job has stored.

    Lists the pools of calibration scores, the predictions that wait for a label, and the resets. It changes
    nothing.
    """
    from stream_cp.check import stored
    from stream_cp.check.contents import contents
    from stream_cp.job.journal import file_in

    source = file_in(source) if source.is_dir() else source
    if state_file.is_one(source):
        found = contents([stored.from_file(source, overrides or [])], id)
        if state_file.checkpoint(source).settings is None:
            say(f"{source} does not store its level: give it with --set calibration.confidence_level=...")
    else:
        config = loading.load(source, overrides or [])
        own = stored.from_directory(config)
        found = contents([own] if own else stored.from_changelog(config), id)
        if not found["partitions"]:
            raise RunError(
                f"group {config.kafka.group_id} has no state: check kafka.group_id, or start a worker"
            )
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        Console().print(state_view(found))
