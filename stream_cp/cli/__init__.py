"""The `stream-cp` command.

Results go to stdout, and all else to stderr. The exit status is 1 for a failed run and 2 for bad usage.

Every command's module is imported at start-up, even for `--help`. So whatever loads River, SciPy, Matplotlib,
Jinja2, Prometheus or a Kafka client is imported inside the function that needs it. A test holds that.
"""

import io
import sys
import warnings
from typing import Annotated

import typer

from stream_cp import __version__
from stream_cp.cli.check import check
from stream_cp.cli.compare import compare
from stream_cp.cli.demo import demo
from stream_cp.cli.plan import plan
from stream_cp.cli.replay import replay
from stream_cp.cli.resend import resend
from stream_cp.cli.run import run
from stream_cp.cli.serve import serve
from stream_cp.cli.state import state
from stream_cp.errors import RunError, UsageError
from stream_cp.report.terminal import printable

app = typer.Typer(
    help="A guaranteed error rate on any model's predictions, on a live stream.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # the boxed help shows a switch as if it took a value
    context_settings={"max_content_width": 100},
)
for command in (demo, replay, compare, serve, run, check, state, resend, plan):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"stream-cp {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version and exit.", callback=_print_version)
    ] = False,
) -> None:
    """The options that come before a command."""


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"stream-cp: warning: {printable(str(message))}", file=sys.stderr)


def main() -> None:
    sys.path.append("")  # a config may name a function in the working directory
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe has a code page by default
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="stream-cp")
    except (UsageError, RunError, OSError) as error:
        print(f"stream-cp: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
