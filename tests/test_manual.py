"""The manual, held to the code. A new page under docs/ is covered as soon as it is there."""

import doctest
import json
import re
import shlex
import subprocess
import sys
from functools import reduce

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from stream_cp.cli import app
from stream_cp.config.loading import load
from stream_cp.conformal.storage import Saved
from stream_cp.formats.outputs import LATE_LABEL
from stream_cp.formats.records import REASONS
from tests.engine.driver import Driver
from tests.pages import PAGES, ROOT, anchors, blocks, code, links, session, shows

FORMATS = (ROOT / "docs" / "formats.md").read_text()
COMMANDS = get_command(app).commands
NEED_A_SERVER = {"run", "check", "resend", "serve"}
MADE_BY_THE_TUTORIAL = {"examples/tutorial/data", "examples/tutorial/rules.yml"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def cases(find):
    """Whatever `find` gives for a page's text, as the parameters of a test."""
    found = [pytest.param(each, id=page.name) for page in PAGES for each in find(page.read_text())]
    assert found
    return found


def python_of(text):
    """A page's blocks go together, since each may use the names of those above it."""
    needs_spark = "from stream_cp.spark import" in text  # tests/spark runs those
    return [found] if (found := blocks(text, "python")) and not needs_spark else []


def command_lines(text):
    """Those outside console blocks. Each must run by itself."""
    found = (re.fullmatch(r"(?:[^\s$]*/)?stream-cp (.*)", line) for line in code(text))
    return list(dict.fromkeys(match[1] for match in found if match))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("how-to")
    subprocess.run([sys.executable, ROOT / "examples" / "how-to" / "make_samples.py"], cwd=folder, check=True)
    return folder / "samples"


@pytest.fixture
def in_a_clone(samples, tmp_path, monkeypatch):
    (tmp_path / "samples").symlink_to(samples)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def output_of(line):
    result = CliRunner().invoke(app, shlex.split(line, comments=True), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert not re.search(r"^(rejected|warning)", result.stderr, re.MULTILINE)
    return result.stdout


@pytest.mark.parametrize("sources", cases(python_of))
def test_python_runs_and_gives_what_is_shown(sources, in_a_clone):
    names = {}
    for source in sources:
        if source.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(source, names, "the block", None, 0)
            runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)  # pandas pads its lines
            assert not runner.run(session, clear_globs=False).failed
            names = session.globs
        else:
            exec(source, names)


@pytest.mark.parametrize("block", cases(lambda text: blocks(text, "toml")))
def test_toml_loads_as_a_config(block, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", block):
        monkeypatch.setenv(name, "1")
    (tmp_path / "config").write_text(block)
    task = [] if re.search(r"^task\b", block, re.MULTILINE) else ["task=regression"]
    config = load(tmp_path / "config", task)
    assert config != load(None, [f"task={config.task}"])


@pytest.mark.parametrize("line", cases(command_lines))
def test_a_command_runs_or_at_least_parses(line, in_a_clone):
    name, *arguments = shlex.split(line, comments=True)
    has_a_placeholder = any(word.isupper() for word in arguments)
    if not arguments and name in {"replay", "compare", "state", *NEED_A_SERVER}:  # these cannot run bare
        assert output_of(f"{name} --help")
    elif has_a_placeholder:
        COMMANDS[name].make_context(name, arguments)
    elif name in NEED_A_SERVER and "--help" not in arguments:
        given = COMMANDS[name].make_context(name, arguments).params
        load(ROOT / given["config"], given["overrides"] or [])
    else:
        assert output_of(line)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("steps", cases(lambda text: [steps] if (steps := session(text)) else []))
def test_the_commands_of_a_page_print_what_is_shown(steps, in_a_clone):
    for command, shown in steps:
        if command.startswith("stream-cp "):
            printed = output_of(command.removeprefix("stream-cp "))
        else:
            printed = subprocess.check_output(command, shell=True, text=True)
        assert shows(shown, printed), f"$ {command}\n{printed}"


@pytest.mark.parametrize(
    "block", cases(lambda text: re.findall(r"```toml\n# (\S+\n.*?)```", text, re.DOTALL))
)
def test_a_config_that_names_its_file_is_that_file(block):
    path, _, shown = block.partition("\n")
    assert shown == (ROOT / path).read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_help_and_is_in_the_manual(name):
    named = {word for page in PAGES for line in code(page.read_text()) for word in line.split()}
    options = [option for option in COMMANDS[name].params if option.opts[0].startswith("--")]
    assert {option.opts[0] for option in options} <= named
    assert all(option.help and option.opts[0] in output_of(f"{name} --help") for option in options)


@every_page
def test_links_lead_somewhere(page):
    for link in links(page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.read_text()), link


def test_the_readme_links_to_the_index_and_that_to_every_page():
    index = ROOT / "docs" / "index.md"
    assert "docs/index.md" in links((ROOT / "README.md").read_text())
    assert set(PAGES) - {index} <= {(index.parent / link).resolve() for link in links(index.read_text())}


@every_page
def test_make_targets_exist(page):
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    targets += [f"bench-{path.stem}" for path in (ROOT / "benchmarks").glob("*.py")]
    named = {line.split()[1] for line in code(page.read_text()) if line.startswith("make ")}
    assert named <= set(targets)


@every_page
def test_files_and_tests_that_are_named_exist(page):
    text = "\n".join(code(page.read_text()))
    for path in re.findall(r"(?<![\w/.-])(?:benchmarks|deploy|docs|examples|stream_cp|tests)/[\w./-]*", text):
        assert (ROOT / path).exists() or path in MADE_BY_THE_TUTORIAL, path
    tests = "".join(path.name + path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    for name in re.findall(r"\btest_\w+", text):
        assert f"def {name}(" in tests or f"{name}.py" in tests, name


def test_every_example_is_named_by_a_test_or_by_a_command_that_runs_here():
    users = [path.read_text() for path in (ROOT / "tests").rglob("test_*.py")]
    users += [line for page in PAGES for line in command_lines(page.read_text()) if line.startswith("replay")]
    for example in (ROOT / "examples").glob("*.*"):
        uses = (f'"{example.name}"', f'example("{example.stem}")', f" examples/{example.name} ")
        assert any(use in user for use in uses for user in users), example.name


def test_the_records_of_the_formats_page_go_in_and_come_out():
    inputs, regions, (outcome,), (letter,) = (
        [*map(json.loads, block.splitlines())] for block in blocks(FORMATS, "json")
    )
    event, label, labelled, with_features = inputs
    sets, intervals, noon = Driver("classification"), Driver("regression"), 1_706_788_800
    sets.operator.lane(None).predictor.restore(Saved({"": [0.5] * 812}, {}))
    intervals.operator.lane(None).predictor.restore(Saved({"": [1.0] * 3}, {}))
    assert sets.send(event, noon).regions + intervals.send(labelled, noon).regions == regions
    assert sets.send(label, noon + 12.5).outcomes == [outcome]
    sets.send(letter["original"].encode(), timestamp=noon * 1000)
    assert sets.dead_letters == [letter | {"place": "here"}]
    assert Driver("regression", "model.factory=default").send(with_features).summary.events == 1
    assert all(f"`{reason}`" in FORMATS for reason in (*REASONS, LATE_LABEL))


def test_the_defaults_of_the_configuration_page():
    config, page = load(None, ["task=regression"]), (ROOT / "docs" / "configuration.md").read_text()
    worked_out_later = {"calibration.adapt", "calibration.step", "output.dead_letters"}
    rows = dict(re.findall(r"^\| `([\w.]+)` \| `([^`]+)` \|", page, re.MULTILINE))
    assert len(rows) > 25
    for key in rows.keys() - worked_out_later:
        stated = load(None, ["task=regression", f"{key}={rows[key]}"])
        assert reduce(getattr, key.split("."), stated) == reduce(getattr, key.split("."), config), key
    assert Driver("regression").operator.stats().adapt == rows["calibration.adapt"]
