"""Loads stored state for reading, from a state file, a job's directory or a changelog. It changes none."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any, NamedTuple

from msgspec.structs import replace

from stream_cp.backtest.io import state_file
from stream_cp.config import loading
from stream_cp.config.schema import Config
from stream_cp.config.state import State
from stream_cp.engine import storage
from stream_cp.engine.changes.compatibility import SHARPENED
from stream_cp.engine.hosting.factory import DEFAULT
from stream_cp.engine.operator import Operator
from stream_cp.errors import RunError, UsageError
from stream_cp.job import journal, opening
from stream_cp.kafka.clients import choose
from stream_cp.kafka.clients.interface import Admin, Reader
from stream_cp.kafka.errors import Interrupted, Unreachable
from stream_cp.kafka.reading import read_until
from stream_cp.kafka.records import Partition
from stream_cp.kafka.state.changelog import Changelog
from stream_cp.kafka.state.restoring import check_is_whole, read_in_order
from stream_cp.kafka.topics import TopicNames
from stream_cp.kinds import KINDS
from stream_cp.state.saves import Checkpoint
from stream_cp.state.store import Storage


class Stored(NamedTuple):
    """One partition's state, with no reset applied, and what its host stored beside it."""

    partition: int
    operator: Operator
    bookmark: Any
    # How many partitions the job has, or None for a backtest's state.
    partitions: int | None = None


def from_changelog(config: Config) -> Iterator[Stored]:
    """Each partition as last committed, or none for a new job. Taking the next one closes the one before."""
    client = choose(config.kafka)
    try:
        with closing(client.admin(config.kafka)) as admin, closing(client.reader(config.kafka)) as reader:
            topic = admin.describe([name := TopicNames.of(config).changelog]).get(name)
            for changelog in changelogs(config, admin, reader):
                yield Stored(
                    changelog.partition.partition,
                    changelog.operator,
                    changelog.bookmark,
                    topic and topic.partitions,
                )
    except Unreachable as error:
        raise error.at_first_contact() from None
    except Interrupted as error:  # as when a worker trims the log meanwhile
        raise RunError(
            f"could not read topic {TopicNames.of(config).changelog}: {error}. Try again"
        ) from None


def changelogs(config: Config, admin: Admin, reader: Reader, if_missing: int = 0) -> Iterator[Changelog]:
    """Restores each partition in turn. If there is no such topic, it gives `if_missing` empty ones."""
    topic = TopicNames.of(config).changelog
    found = admin.describe([topic]).get(topic)
    for number in range(found.partitions if found else if_missing):
        with closing(_new_changelog(config, partition := Partition(topic, number))) as changelog:
            if found:
                changelog.position = admin.first_offsets([partition])[partition]
                _read(changelog, reader, admin.stable_ends([partition])[partition])
            yield changelog


def from_file(path: Path, overrides: Sequence[str]) -> Stored:
    """Loads a state file.

    A file says how it was made, so it needs no config. No code that it names is run.
    """
    checkpoint = state_file.checkpoint(path)
    of_a_job = journal.settings_in(checkpoint.bookmark) or {}
    of_labels = {key: value for key, value in of_a_job.items() if key.startswith("labels.")}
    given = _settings_of(checkpoint) | of_labels | dict(map(loading.parse_override, overrides))
    if "model.schedule" in checkpoint.made_under and not {"model.factory", "model.secret"} <= given.keys():
        factory = "" if "model.factory" in given else " --set model.factory=..."
        raise UsageError(f"{path} holds a model that learns, so add{factory} --set model.secret=...")
    timed = checkpoint.made_under.get("time") == "timestamps"
    config = loading.from_settings(given)
    operator, bookmark = journal.restore(
        path, lambda: Operator(config, timed=timed, storage=_scratch(config))
    )
    return Stored(0, operator, bookmark, 1 if of_a_job else None)


def from_directory(config: Config) -> Stored | None:
    """The state of a `Job` or of `serve`, if `state.directory` has one. That job may be running."""
    if not (config.state.directory and (path := journal.file_in(config.state.directory)).exists()):
        return None
    timed = opening.is_timed(config, {}, path)
    operator, bookmark = journal.restore(path, lambda: opening.new_operator(config, timed=timed))
    return Stored(0, operator, bookmark, 1)


def _new_changelog(config: Config, partition: Partition) -> Changelog:
    def new_operator(tables: Storage) -> Operator:
        return Operator(config, timed=True, partition=partition.partition, storage=tables)

    return Changelog(partition, new_operator, partial(_scratch, config))


def _scratch(config: Config) -> Storage:
    """Temporary tables. If `state.directory` cannot be written here, they go in the temporary folder."""
    if (directory := storage.directory(config)) and not (
        directory.is_dir() and os.access(directory, os.W_OK)
    ):
        config = replace(config, state=State(gettempdir()))
    return storage.for_one_run(config)


def _settings_of(checkpoint: Checkpoint) -> dict[str, Any]:
    """A config, by dotted key, that the state fits. A user's score function is left out."""
    stored = checkpoint.made_under
    score, kind = stored.get("score", ""), KINDS.get(stored.get("task", ""))
    takes_score = kind is not None and "calibration.score" in kind.config_keys()
    settings = {
        "task": stored.get("task"),
        "events.classes": [*filter(None, stored.get("events.classes", "").split(", "))],
        **(checkpoint.settings or {}),
        "calibration.score": score if takes_score and ":" not in score else None,
        "calibration.side": stored.get("side"),
        "calibration.by_label": "by_label" in stored,
        "events.variant": "variant" if "events.variant" in stored else None,
        "model.schedule": "continuous" if stored.get("model.schedule") == "continuous" else None,
    }
    if SHARPENED in stored:
        settings["calibration.sharpen"] = True
    if stored.get("model.factory") == DEFAULT:
        settings["model.factory"] = DEFAULT
    return settings


def _read(changelog: Changelog, reader: Reader, end: int) -> None:
    for records in read_until(reader, changelog.partition, changelog.position, end):
        if not read_in_order(changelog, records):
            reader.assign({changelog.partition: changelog.position})
    check_is_whole(changelog)
