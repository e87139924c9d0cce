"""Warnings that the input does not fit the config, for a worker or a replay to give while it runs.

Each check takes the statistics of one or more partitions, and returns its warning or None.
"""

import reprlib
import unicodedata
from collections.abc import Collection

from stream_cp.config.schema import Config
from stream_cp.counting.rows import CLASS
from stream_cp.engine.stats import Stats
from stream_cp.formats.times import calendar_pattern
from stream_cp.monitoring.skew import skew_advice

# Fewer bad records than this give no warning, whatever their share.
MIN_BAD_RECORDS = 100
# As Excel's serial numbers these are the years 1982 to 2064, and as seconds the first day of 1970.
_EXCEL_DAYS = 30_000, 60_000
# What to do about labels that come after their event has got `labels.default`.
AFTER_DEFAULT = "Raise labels.mature_after, or labels.revise_within."


def time_in_days(time: float, config: Config) -> str | None:
    """Warns if an event's time, which was read as seconds, looks like a spreadsheet's date or a month."""
    if not config.events.time or config.events.time_format:
        return None
    if _EXCEL_DAYS[0] < time < _EXCEL_DAYS[1]:
        what, time_format = "a date from Excel", "excel"
    elif time < 1e6 and (pattern := calendar_pattern([time])):
        what, time_format = "a year or a month", pattern
    else:
        return None
    return (
        f"the time {time:.10g} is read as seconds since 1970. If it is {what}, set"
        f' events.time_format = "{time_format}"; if it is seconds, set "s" to silence this'
    )


def lookalike_names(partitions: Collection[Stats]) -> str | None:
    """Warns of two groups, slices or classes that seem to be one name, written in two ways."""
    seen: dict[tuple[str, str], str] = {}
    # With variants, only their own histories have names.
    for stats in (own for each in partitions for own in (each, *each.variants.values())):
        history = stats.history()
        named = [(path, name) for path, breakdown in history.by_name.items() for name in breakdown.names]
        for path, name in [*named, *((CLASS, name) for name in history.classes)]:
            if (other := seen.setdefault((path, _normalised(path, name)), name)) != name:
                spelt = "" if (other + name).isascii() else f", since they are written {other!a} and {name!a}"
                return (
                    f"{other!r} and {name!r} look alike but count apart{spelt}: if they mean the same, spell"
                    " them alike where they are produced"
                )
    return None


def _normalised(path: str, name: str) -> str:
    """The form that a name shares with its lookalikes: one Unicode form, case and spacing, and no full stop.

    A class changes only in its Unicode form, since "a" and "A" may be two classes of one model.
    """
    if path == CLASS:
        return unicodedata.normalize("NFC", name)
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def mostly_rejected(partitions: Collection[Stats]) -> str | None:
    """Warns if at least half of the records went to the dead letters."""
    rejected = sum(stats.tally.sum("rejected") for stats in partitions)
    used = sum(
        stats.tally.sum("predictions") + stats.tally.sum("labels") + stats.early_labels
        for stats in partitions
    )
    if rejected < max(MIN_BAD_RECORDS, used):
        return None
    return f"most records so far were rejected, {rejected:,} of them: the config does not fit the input"


def labels_unmatched(partitions: Collection[Stats], about_ids: str = "") -> str | None:
    """Warns if at least a third of the labels have matched no event.

    It names a skewed clock or a short wait if there are signs of one. Otherwise it ends with `about_ids`.

    The bar is that low because, with n partitions, one label in n reaches its event's partition by luck
    even if the two topics are partitioned differently.
    """
    joined = sum(stats.tally["labels", "joined"] + stats.held_labels for stats in partitions)
    lost = sum(stats.tally["labels", "orphaned"] + stats.early_labels for stats in partitions)
    if lost < max(MIN_BAD_RECORDS, joined / 2):
        return None
    symptom = (
        f"only {joined:,} of {joined + lost:,} labels {'has' if joined == 1 else 'have'} matched an event"
    )
    if skew := skew_advice(partitions):
        return f"{symptom}. {skew}"
    defaults = any(stats.config.labels.default is not None for stats in partitions)
    if defaults and (overdue := sum(stats.tally["overdue_labels",] for stats in partitions)) > lost / 2:
        return f"{symptom}. The ids match, but {overdue:,} came after labels.default. {AFTER_DEFAULT}"
    if (late := sum(stats.tally.sum("late_labels") for stats in partitions)) > lost / 2:
        return (
            f"{symptom}. The ids match, but {late:,} came after their predictions had expired: raise"
            " labels.wait and labels.max_pending, or check the producers' clocks"
        )
    if both_wait := next((stats for stats in partitions if stats.early_labels and stats.pending), None):
        label, event = reprlib.repr(both_wait.oldest_early_id), reprlib.repr(both_wait.oldest_pending_id)
        symptom += f" (one label has the id {label}, one event {event})"
    return f"{symptom}. {about_ids}" if about_ids else symptom
