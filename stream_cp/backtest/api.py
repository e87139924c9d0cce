"""`stream_cp.replay` and `stream_cp.compare`: backtests from Python, on frames and files."""

import html
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import narwhals as nw
import numpy as np

from stream_cp.backtest import choices, comparing
from stream_cp.backtest.event_table import RegionTable
from stream_cp.backtest.io import saving
from stream_cp.backtest.io.frames import FrameSource
from stream_cp.backtest.io.inputs import Data, Inputs
from stream_cp.backtest.io.region_frames import as_frame, library_of
from stream_cp.backtest.notices import Notices, announce
from stream_cp.backtest.replay import Replay
from stream_cp.backtest.running import Run, play
from stream_cp.config import loading
from stream_cp.config.schema import Config
from stream_cp.conformal.mistakes import warn
from stream_cp.engine.results import Results
from stream_cp.engine.stats import Stats
from stream_cp.errors import RunError, UsageError, as_value_errors
from stream_cp.monitoring.summary import Summary
from stream_cp.monitoring.timeline import Timeline
from stream_cp.monitoring.verdict import as_dict, verdict
from stream_cp.report.terminal import summary_text

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


class Backtest:
    """The result of `replay`. In a notebook it shows itself as its report.

    `summary` is the dict that `stream-cp replay --json` prints.
    """

    def __init__(
        self,
        given: Any,
        table: RegionTable,
        stats: Stats,
        timeline: Callable[[], Timeline],
        title: str,
        delay: int,
    ) -> None:
        self._library, self._index = library_of(given), given.index if hasattr(given, "iloc") else None
        self._table, self._stats, self._timeline = table, stats, timeline
        self._title, self._delay = title, delay
        self.summary: dict[str, Any] = as_dict(Summary.of(stats), verdict(stats))

    @cached_property
    def regions(self) -> Any:
        """A row for each event that got a region, in the order served, with its `label` and `covered`.

        It is a frame of the library that the data came in, or of pandas for a path. Rows from a pandas frame
        keep their index.
        """
        frame = as_frame(self._table, self._library or import_module("pandas"))
        if self._index is not None:
            places = self._table.numbering.places
            in_order = np.array_equal(places, np.arange(len(self._index)))
            frame.index = self._index if in_order else self._index.take(places)
        return frame

    def report(self, path: str | os.PathLike[str]) -> None:
        """Writes the report, which is one page of HTML."""
        with as_value_errors(), saving.writing_to(os.fspath(path)):
            Path(path).expanduser().write_text(self._page, encoding="utf-8")

    def plot(self, *, group: Any = None, variant: str | None = None, ax: Any = None) -> Any:
        """Draws each event's interval or set and its label over time, and returns the Matplotlib axes.

        Where there are several groups or variants, name one. `ax` is the axes to draw on, if not new ones.
        """
        from matplotlib import pyplot

        from stream_cp.report import regions

        table = self._table.all_columns()
        if not table.keys() & {"lower", "set"}:
            raise ValueError(f"task {self._stats.config.task} has no intervals or sets to plot: use report")
        table = regions.only(regions.only(table, "variant", variant), "group", group)
        ax = ax or pyplot.figure(figsize=(9, 3.5), layout="constrained").add_subplot()
        regions.draw(table, ax)
        return ax

    @cached_property
    def _page(self) -> str:
        from stream_cp.report.page import page  # Matplotlib takes a second to import

        return page(self._stats, self._timeline(), self._title, self._delay)

    def _repr_html_(self) -> str:
        """The report, for a notebook.

        In a frame of its own, so that neither the notebook's styles nor the page's reach the other.
        """
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe title="Report" sandbox style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'

    def __repr__(self) -> str:
        return summary_text(Summary.of(self._stats), verdict(self._stats))


@as_value_errors()
def replay(
    data: Any,
    config: ConfigSource,
    labels: Any = None,
    delay: int = 0,
    *,
    sort: bool = False,
    encoding: str = "utf-8",
    columns: Sequence[str] = (),
) -> Backtest:
    """Gives the regions that a worker would have given on these records, and judges them.

    A bad row gets a warning and is passed over. A config or an input that cannot be used raises ValueError.

    Parameters
    ----------
    data, labels
        A pandas, Polars or Arrow frame, or a file's path. Give `labels` if they are not in `data`.
    config
        A TOML file's path, or a dict that is nested or has dotted keys.
    delay
        Makes each label come this many events late. To apply each at its timestamp, set `labels.time`.
    sort
        Puts the records in the order of `events.time` first.
    encoding, columns
        A text file's encoding, and the names of its columns if it has no header.

    Examples
    --------
    >>> import pandas as pd
    >>> trips = pd.DataFrame({"prediction": [30, 30, 30, 31], "label": [29, 32, 35, 40]})
    >>> result = replay(trips, {"task": "regression", "calibration.confidence_level": 0.5})
    >>> result.regions[["pool_size", "upper", "label", "covered"]].round()
       pool_size  upper  label  covered
    0          0    inf   29.0     True
    1          1   31.0   32.0    False
    2          2   32.0   35.0    False
    3          3   33.0   40.0    False
    """
    given, delay = Data(data, labels, encoding, columns, sort), _checked(delay)
    settings = loading.from_settings(loading.settings(config))
    with Inputs(given, [settings]) as inputs:
        announce(inputs, delay, warn)
        frames = [source.copy() for source in inputs.sources if isinstance(source, FrameSource)]
        host = inputs.enter_context(closing(Replay(inputs.configs[0], delay)))
        table = RegionTable(host.operator)
        sinks: list[Callable[[Results], None]] = [table.add]
        # Ranking each label for the report costs half as much again. Frames can be played again if it is
        # asked for. A file may have changed by then, and a hosted model may not answer alike.
        timeline = (
            partial(_timeline, Data(frames[0], frames[1] if frames[1:] else None, sort=sort), settings, delay)
            if frames
            else None
        )
        if not timeline or len(frames) < len(inputs.sources) or host.operator.model:
            own = Timeline.of(host.operator.stats())
            host.operator.rank_labels()
            sinks.append(own.add)
            timeline = partial(lambda: own)
        play(inputs, [(host, [Run(host.operator, Notices(host.operator, warn), sinks)])])
        stats = host.operator.stats()
    if not table:
        raise RunError(f"{inputs.events.name} has no usable event")
    return Backtest(data, table, stats, timeline, inputs.events.name, delay)


def _timeline(data: Data, config: Config, delay: int) -> Timeline:
    with catch_warnings(action="ignore"), Inputs(data, [config]) as inputs:
        host = inputs.enter_context(closing(Replay(inputs.configs[0], delay)))
        timeline = Timeline.of(host.operator.stats())
        host.operator.rank_labels()
        play(inputs, [(host, [Run(host.operator, Notices(host.operator, lambda _: None), [timeline.add])])])
    return timeline


@as_value_errors()
def compare(
    data: Any,
    config: ConfigSource,
    settings: Mapping[str, Iterable[Any]] | None = None,
    labels: Any = None,
    delay: int = 0,
    *,
    sort: bool = False,
    encoding: str = "utf-8",
    columns: Sequence[str] = (),
) -> Any:
    """Replays the data under each combination of `settings`, and gives a frame with a row for each.

    `settings` maps a dotted key to the values to try, where None stands for the default. The other arguments
    are those of `replay`. All rows are measured on the same events. `best` marks the one with the smallest
    regions whose verdict is "holds", or lacks only a group's or a class's labels. It is chosen on this same
    data, so expect a little less from it later.
    """
    library = library_of(data) or import_module("pandas")
    tried = choices.combinations(loading.settings(config), settings, warn)
    rows = comparing.compare(Data(data, labels, encoding, columns, sort), tried, _checked(delay), warn)
    table = comparing.as_columns(rows)
    for key in tried[0].settings:
        table[key] = _of_one_type(table[key], library)
    return nw.from_dict(table, backend=library).to_native()


def _of_one_type(values: list[Any], library: Any) -> Any:
    """A setting's values as they were given, where the library can hold them so, and otherwise as TOML."""
    if nw.Implementation.from_native_namespace(library).is_pandas_like():
        return library.Series(values, dtype=object if None in values else None)
    kinds = {*map(type, values)} - {type(None)}
    return values if len(kinds) == 1 and kinds <= {str, int, float, bool} else [*map(choices.shown, values)]


def _checked(delay: Any) -> int:
    if not hasattr(delay, "__index__") or delay < 0:
        raise UsageError(f"delay is a number of events, from 0 up, not {delay!r}; for times, set labels.time")
    return operator.index(delay)
