"""The `[state]` section of the config."""

from stream_cp.config.section import Section
from stream_cp.conformal.options import Text


class State(Section, frozen=True):
    """`[state]`: where the join keeps its tables. Without a directory they are in memory."""

    directory: Text | None = None
