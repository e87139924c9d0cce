"""Looks at a file's first records to decide whether it needs the default model, and where its features are.

A record is "flat" if its features are its own top-level fields, as in a CSV file.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from msgspec import structs

from stream_cp.backtest.io import header
from stream_cp.config.schema import Config, Events
from stream_cp.engine.changes.compatibility import FLAT
from stream_cp.engine.hosting.factory import DEFAULT
from stream_cp.errors import UsageError
from stream_cp.formats.parsing import Tombstone, parse
from stream_cp.formats.paths import finder
from stream_cp.formats.predictions import ALL_FIELDS, features_finder, prediction_finder
from stream_cp.formats.records import BadRecord, Message
from stream_cp.kinds import KINDS

LOOK_AHEAD = 1_000


def choose_model(
    messages: Iterator[Message],
    config: Config,
    made_under: Mapping[str, str] | None = None,
    *,
    labelled: bool = False,
) -> tuple[Config, list[Message], list[str]]:
    """Gives the config to use, the messages that were read, and the features if it chose the default model.

    A stream that resumes from stored state keeps the earlier choice, which is in `made_under`.
    `labelled` says that labels are known to exist, in another input.
    """
    events, named = config.events, config.model.factory
    if made_under is not None:
        factory = DEFAULT if made_under.get("model.factory") == DEFAULT else None
        return _with_model(config, factory, flat=FLAT in made_under), list(islice(messages, 1)), []
    kind = KINDS[config.task]
    can_host = "model.factory" in kind.optional_keys and not events.variant and (named or not kind.defers)
    if not can_host or (not named and events.prediction != Events().prediction):
        return config, list(islice(messages, 1)), []

    find_prediction, find_label = prediction_finder(config), finder(events.label)
    find_nested, find_flat = (features_finder(config, path) for path in (events.features, ALL_FIELDS))
    seen: list[Message] = []
    columns: dict[str, None] = {}
    for message in islice(messages, LOOK_AHEAD):
        seen.append(message)
        with suppress(BadRecord, Tombstone):
            fields = parse(message)
            if not named and find_prediction(fields, message) is not None:
                return config, seen, []
            if (nested := find_nested(fields, message)) is not None:
                names = list(nested) if isinstance(nested, dict) else [str(events.features)]
                return _with_model(config, DEFAULT, flat=False), seen, [] if named else names
            columns |= dict.fromkeys(find_flat(fields, message) or ())
            labelled |= find_label(fields, message) is not None
    if not columns or events.features not in (Events().features, ALL_FIELDS):
        return config, seen, []
    if not (labelled or named):
        raise UsageError(
            f"{seen[0].source.place}: found neither a {events.prediction!r} nor a {events.label!r} to learn"
            f" from: name them with --prediction and --label, from among {header.listed([*columns])}"
        )
    return _with_model(config, DEFAULT, flat=True), seen, [] if named else list(columns)


def _with_model(config: Config, factory: str | None, *, flat: bool) -> Config:
    """The config with that model and flat features, except where it sets either itself."""
    flat = flat and config.events.features == Events().features
    return structs.replace(
        config,
        model=structs.replace(config.model, factory=config.model.factory or factory),
        events=structs.replace(config.events, features=ALL_FIELDS) if flat else config.events,
    )
