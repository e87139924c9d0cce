"""The metric that says which release a process runs, so that a roll-out can be followed."""

from collections.abc import Iterator
from platform import python_version

from prometheus_client import Metric
from prometheus_client.core import InfoMetricFamily
from prometheus_client.registry import Collector

from stream_cp import __version__

NAME_OF_BUILD = "stream_cp_build"


class BuildInfo(Collector):
    """`stream_cp_build_info`, which is always 1."""

    def collect(self) -> Iterator[Metric]:
        versions = {"version": __version__, "python": python_version()}
        yield InfoMetricFamily(NAME_OF_BUILD, "The versions of stream-cp and Python.", value=versions)
