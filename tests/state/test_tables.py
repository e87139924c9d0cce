"""The contract of a `Table`, which both stores are held to, against a plain dict."""

import resource
from contextlib import closing, contextmanager
from itertools import islice

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_cp.state.disk import checkpoints, folders, table
from stream_cp.state.disk.database import Database
from stream_cp.state.disk.storage import DiskStorage
from stream_cp.state.memory import MemoryStorage, MemoryTable

# Among them, ids that begin with another, and the lowest and the highest character.
IDS = ["", "a", "ab", "b", "c", "d", "e", "\0", "é", "\U0010ffff"]
some_ids = st.lists(st.sampled_from(IDS), max_size=8)
values = st.sampled_from([b"\0", b"\xff", b"v\xffw", b"x" * 5_000])
calls = st.one_of(
    st.tuples(st.just("put_many"), st.dictionaries(st.sampled_from(IDS), values)),
    st.tuples(st.sampled_from(["remove_many", "get_many", "oldest"]), some_ids),
    st.tuples(st.just("trim"), st.integers(0, 6)),
    st.tuples(st.just("apply"), st.lists(st.tuples(st.sampled_from(IDS), st.none() | values))),
    st.tuples(st.sampled_from(["clear", "entries", "changes"]), st.none()),
)


def on_disk(directory):
    return DiskStorage(Database(folders.new_name(directory, "scratch")))


@pytest.fixture(params=["memory", "disk"])
def new_store(request, tmp_path, monkeypatch):
    """Each store is another variant's, in one storage, so the tables of earlier examples lie beside it."""
    monkeypatch.setattr(table, "_READ_AHEAD", 2)
    monkeypatch.setattr(table, "_REMEMBERED", 3)
    with closing(MemoryStorage() if request.param == "memory" else on_disk(tmp_path)) as storage:
        names = map(str, range(5_000))
        yield lambda: storage.store(next(names))


@settings(max_examples=150, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(calls, min_size=5, max_size=30))
def test_a_table_behaves_as_an_ordered_dict_and_its_changes_repeat_it(new_store, calls):
    tested, model, follower, unread = new_store()["pending"], {}, MemoryTable(), []
    tested.changes()
    for name, argument in calls:
        if name in ("apply", "clear", "changes"):
            follower.apply(tested.changes())
        match name:
            case "put_many":
                new = {id: value for id, value in argument.items() if id not in model}
                tested.put_many(new)
                model |= new
            case "remove_many":
                tested.remove_many(iter(argument))
                model = {id: value for id, value in model.items() if id not in argument}
            case "get_many":
                assert tested.get_many(iter(argument)) == {id: model[id] for id in argument if id in model}
            case "oldest":
                assert tested.oldest(argument) == next(
                    (e for e in model.items() if e[0] not in argument), None
                )
            case "trim":
                tested.trim(argument)
                model = dict(islice(model.items(), max(len(model) - argument, 0), None))
            case "apply":
                for each in (tested, follower):
                    each.apply(iter(argument))
                for id, value in argument:
                    model.pop(id, None)
                    model |= {id: value} if value else {}
            case "clear":
                for each in (tested, follower, model):
                    each.clear()
            case "entries":
                unread.append((tested.entries(), [*model.items()]))
        assert len(tested) == len(model)
    follower.apply(tested.changes())
    assert [*tested.entries()] == [*follower.entries()] == [*model.items()]
    assert [id for id in IDS if id in tested] == [id for id in IDS if id in model]
    assert [[*entries] for entries, _ in unread] == [then for _, then in unread]


def test_the_tables_of_a_storage_are_apart(new_store):
    tables = [each for _ in range(40) for each in new_store().values()]  # past a prefix's first byte
    for number, each in enumerate(tables):
        each.put_many(dict.fromkeys(IDS, b"%d" % number))
    for each in tables[1::2]:
        each.clear()
    assert [each.get_many(IDS) for each in tables[::2]] == [
        dict.fromkeys(IDS, b"%d" % number) for number in range(0, len(tables), 2)
    ]


@contextmanager
def reopened(folder):
    manifest, database = checkpoints.read_manifest(folder), Database(folders.new_name(folder.parent, "live"))
    with closing(DiskStorage(database, tables=manifest.tables)) as storage:
        checkpoints.copy_database(folder, manifest, database.folder)
        yield storage


def test_a_checkpoint_keeps_its_moment_whatever_is_done_to_its_source_or_its_copies(tmp_path):
    entries = {str(id): b"%d" % id for id in reversed(range(500))}
    with closing(on_disk(tmp_path)) as storage:
        pending = storage.store("live")["pending"]
        pending.put_many(entries)
        pending.trim(300)
        checkpoints.write(tmp_path / "saved", storage, [b"the ", b"rest"], None)
        pending.clear()
    for _ in range(2):
        with reopened(tmp_path / "saved") as storage:
            pending = storage.store("live")["pending"]
            pending.put_many({"new": b"1"})
            assert [*pending.entries()] == [*[*entries.items()][200:], ("new", b"1")]
            assert (pending.oldest(), "300" in pending) == (("299", b"299"), False)
            pending.trim(0)
    assert b"".join(checkpoints.read_rest(tmp_path / "saved")) == b"the rest"
    assert [*tmp_path.iterdir()] == [tmp_path / "saved"]


def test_a_database_may_have_more_files_than_the_soft_limit_allowed(tmp_path):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        with closing(on_disk(tmp_path)) as storage:
            storage.database.open()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 256
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
