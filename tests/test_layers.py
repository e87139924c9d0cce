import ast
from collections import defaultdict
from pathlib import Path

import pytest

import stream_cp

LAYERS = [
    ["cli"],
    ["check", "spark"],
    ["serve"],
    ["job"],
    ["backtest"],
    ["report", "kafka"],
    ["monitoring"],
    ["engine"],
    ["formats", "state"],
    ["config"],
    ["estimators"],
    ["migrations"],
    ["models"],
    ["counting"],
    ["bounds", "kinds"],
    ["conformal"],
    ["errors", "plurals", "pickles", "__version__"],
]
# Any layer may import this. It reads plain attributes, and imports nothing of ours.
OLD_PICKLES = "migrations.old_pickles"


ROOT = Path(stream_cp.__file__).parent
# Each module's syntax tree, after its path. A module at the top level is a package of its own.
MODULES = [(path, ast.parse(path.read_text())) for path in sorted(ROOT.rglob("*.py"))]


def package_of(path):
    return path.relative_to(ROOT).parts[0].removesuffix(".py")


def imports(tree):
    """The dotted name of everything that a module imports from stream_cp, without that prefix."""
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [prefix + alias.name for alias in node.names]
            yield from (name.removeprefix("stream_cp.") for name in names if name.startswith("stream_cp."))


def is_private(name):
    """River's own protocol, such as `_multiclass`, belongs to no package of ours."""
    return name.startswith("_") and not name.endswith("__") and name != "_multiclass"


def private_names_defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_own(node):
            yield node.attr


def is_own(attribute):
    return isinstance(attribute.value, ast.Name) and attribute.value.id in ("self", "cls")


def private_names_used(tree):
    """As attributes, keyword arguments, or strings for getattr and hasattr."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.keyword):
            yield node.arg or ""
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "").endswith("attr"):
            yield from (each.value for each in node.args[1:2] if isinstance(each, ast.Constant))


def trespasses(modules):
    """The uses of a private name that another package defines, and the user's own package does not."""
    defined = defaultdict(set)
    for path, tree in modules:
        for name in filter(is_private, private_names_defined(tree)):
            defined[name].add(package_of(path))
    for path, tree in modules:
        if path.name == "old_pickles.py":  # its private names are those of earlier releases
            continue
        package = package_of(path)
        for name in private_names_used(tree):
            if defined[name] and package not in defined[name]:
                yield f"{path} uses {name}"
        for name in imports(tree):
            if not name.startswith(f"{package}.") and any(map(is_private, name.split("."))):
                yield f"{path} imports {name}"


def test_imports_point_down():
    depth = {name: level for level, names in enumerate(LAYERS) for name in names}
    for path, tree in MODULES:
        package = package_of(path)
        if not package.startswith("__"):
            names = {*imports(tree)} - {OLD_PICKLES}
            for imported in {name.partition(".")[0] for name in names} - {package}:
                assert depth[imported] > depth[package], f"{path} imports {imported}"


def test_old_pickles_are_read_without_any_live_class():
    assert [[*imports(tree)] for path, tree in MODULES if path.name == "old_pickles.py"] == [[]]


def test_no_package_uses_the_private_names_of_another():
    assert list(trespasses(MODULES)) == []


@pytest.mark.parametrize(
    "line",
    [
        "join._takes_labels",
        "getattr(join, '_takes_labels')",
        "from stream_cp.engine.entries import _WITH_SLICES",
    ],
)
def test_a_use_of_a_private_name_would_be_found(line):
    assert len(list(trespasses([*MODULES, (ROOT / "kafka" / "planted.py", ast.parse(line))]))) == 1


def test_monitoring_and_the_report_read_statistics_and_not_the_operator():
    for path, tree in MODULES:
        if package_of(path) in ("monitoring", "report"):
            from_engine = {name.split(".")[1] for name in imports(tree) if name.startswith("engine.")}
            assert from_engine <= {"stats", "results"}, path


def test_the_engine_and_its_hosts_never_name_a_type_of_region():
    for path, tree in MODULES:
        if package_of(path) in ("engine", "formats", "state", "backtest", "kafka", "monitoring", "report"):
            assert not [
                name for name in imports(tree) if name.endswith(("PredictionSet", "PredictionInterval"))
            ]


def test_every_module_and_class_has_a_docstring():
    for path, tree in MODULES:
        for node in ast.walk(tree):
            if isinstance(node, (ast.Module, ast.ClassDef)):
                assert ast.get_docstring(node), f"{path}: {getattr(node, 'name', 'the module')}"
