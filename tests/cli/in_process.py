"""The `stream-cp` command in this process, which is quicker than `tests.command`. Errors are raised."""

from typer.testing import CliRunner

from stream_cp.cli import app


def in_process(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result
