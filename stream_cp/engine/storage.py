"""Chooses where a config keeps the join's tables."""

from pathlib import Path

from stream_cp.config.schema import Config
from stream_cp.state.memory import MemoryStorage
from stream_cp.state.store import Storage, TableName

# The tables of finished ids are bounded by `labels.max_settled`, and change with every label. Up to this many
# entries, which take about 40 MB, they stay in memory even with `state.directory`.
MOST_SETTLED_IN_MEMORY = 200_000


def kept_in_memory(config: Config) -> tuple[TableName, ...]:
    """The tables that a job with `state.directory` does not put there."""
    operators = config.events.max_variants if config.events.variant else 1
    return ("settled", "compared") if config.labels.max_settled * operators <= MOST_SETTLED_IN_MEMORY else ()


def directory(config: Config) -> Path | None:
    return Path(config.state.directory).expanduser().absolute() if config.state.directory else None


def for_one_run(config: Config) -> Storage:
    """Memory, or a new folder in `state.directory` that is removed when the storage is closed."""
    if (parent := directory(config)) is None:
        return MemoryStorage()
    from stream_cp.state.disk import folders
    from stream_cp.state.disk.database import Database
    from stream_cp.state.disk.storage import DiskStorage

    folders.prepare(parent)
    return DiskStorage(Database(folders.new_name(parent, "scratch")), kept_in_memory(config))
