"""CONTRIBUTING.md's table of other libraries' private names, held to the source and to the caps."""

import ast
import re
import sys
from collections import defaultdict
from importlib.metadata import version

from packaging.version import Version
from river import base

from tests.pages import ROOT, code
from tests.requirements import REQUIREMENTS, bound

SOURCES = {path: path.read_text() for path in (ROOT / "stream_cp").rglob("*.py")}
SECTION = (ROOT / "CONTRIBUTING.md").read_text().partition("### Private names")[2].partition("\n#")[0]
ROWS = [line.split("|")[1:3] for line in SECTION.splitlines() if line.startswith("| `")]
LISTED = {name for _, names in ROWS for name in code(names)}

# Beside each library's top level, the modules that it offers to its users.
PUBLIC_MODULES = {
    *("confluent_kafka.admin", "fastrlock.rlock", "kafka.admin", "kafka.errors", "kafka.partitioner"),
    *(f"google.protobuf.{name}" for name in ("descriptor_pb2", "descriptor_pool", "message_factory")),
    *("matplotlib.axes", "matplotlib.figure", "matplotlib.ticker", "msgspec.structs", "numpy.typing"),
    *("prometheus_client.core", "prometheus_client.registry", "pyarrow.compute", "pyarrow.csv"),
    *("pyarrow.parquet", "prometheus_client.exposition"),
    *(f"starlette.{name}" for name in ("applications", "exceptions", "middleware", "requests", "responses")),
    *("starlette.routing", "starlette.types"),
    *(f"pyspark.{name}" for name in ("ml.functions", "ml.linalg", "sql", "sql.types")),
    "pyspark.sql.streaming.stateful_processor",
    *(f"rich.{name}" for name in ("console", "filesize", "live", "progress", "table", "text")),
    *("river.compose", "river.exceptions", "river.metrics.base"),
    *("scipy.spatial.distance", "scipy.special", "sklearn.exceptions", "sklearn.utils.validation"),
}
# Public in spite of the underscore: those of named tuples, `os` and IPython, and the codes of `KafkaError`.
PUBLIC_ATTRIBUTES = re.compile(r"_(asdict|fields|make|replace|exit|repr_html_|[A-Z_]{2,})")
RIVERS_PROTOCOL = {
    name for kind in (base.Classifier, base.Regressor, base.Wrapper) for name in dir(kind) if name[1] != "_"
}


def private_modules(source):
    """
    >>> private_modules("import os.path, kafka.errors; from kafka.net.selector import NetworkSelector")
    {'kafka.net.selector'}
    """
    modules = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                modules |= {each.name for each in names}
            case ast.ImportFrom(module, names):
                modules |= {module, *(f"{module}.{each.name}" for each in names if each.name[0] == "_")}
    own = {"stream_cp", *sys.stdlib_module_names}
    return {name for name in modules - PUBLIC_MODULES if "." in name and name.partition(".")[0] not in own}


def foreign_attributes(*sources):
    """The private attributes that these use and do not define, and those of River's that they override.

    >>> sorted(foreign_attributes("self._own = 1; other._own; self._own._theirs = getattr(model, '_flag')"))
    ['_flag', '_theirs']
    """
    used, defined = set(), set()
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        match node:
            case ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()):
                defined.add(name)
            case ast.FunctionDef(name) | ast.Name(name, ast.Store()):
                defined.add(name)
            case ast.Attribute(_, name) | ast.Call(
                ast.Name("getattr" | "hasattr"), [_, ast.Constant(name), *_]
            ):
                used.add(name)
    foreign = (used - defined) | (defined & RIVERS_PROTOCOL)
    return {name for name in foreign if re.match("_[^_]", name) and not PUBLIC_ATTRIBUTES.fullmatch(name)}


def test_every_private_name_in_the_source_is_listed():
    packages = defaultdict(list)
    for path, source in SOURCES.items():
        if path.name == "old_pickles.py":  # its private names are those of our own earlier releases
            continue
        # Each Kafka client is taken alone, since the worker has attributes with the names of its library's.
        package = path.parent if "clients" in path.parts else path.relative_to(ROOT).parts[1]
        packages[package].append(source)
    found = [
        *map(private_modules, SOURCES.values()),
        *(foreign_attributes(*each) for each in packages.values()),
    ]
    assert set().union(*found) - LISTED == set()


def test_every_listed_name_is_still_in_the_source():
    source = "".join(SOURCES.values())
    assert {name for name in LISTED if not re.search(rf"\b{re.escape(name)}\b", source)} == set()


def test_exactly_the_listed_libraries_are_capped_and_each_at_a_minor_version():
    caps = {name: cap for name, each in REQUIREMENTS.items() if (cap := bound(each.specifier, "<"))}
    assert {library.strip(" `") for library, _ in ROWS} == {f"{name}<{cap}" for name, cap in caps.items()}
    for name, cap in caps.items():
        installed, cap = Version(version(name)), Version(cap)
        assert installed.major == cap.major
        assert installed.minor < cap.minor
