"""One RocksDB database. No other module calls rocksdict, whose stubs are wrong in places.

It has no write-ahead log, and is never opened again after its process has ended. What outlives a process is
a checkpoint: a consistent copy that shares the database's immutable files through hard links.
"""

import os
import resource
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import rocksdict

from stream_cp.state.disk import folders
from stream_cp.state.store import StoreError

# The column family that is read by random keys. The default one is written in the order of its keys.
_INDEX = "index"
_WRITE_BUFFER_BYTES, _FILE_BYTES = 2**24, 2**25
# Shared by all databases of a process. The system's page cache holds far more.
_BLOCK_CACHE_BYTES = 2**24
_BLOOM_BITS_PER_KEY = 10
# A scan of more entries than this reads so many bytes of a file at once.
_LONG_SCAN, _READ_AHEAD_BYTES = 100_000, 2**20
_MOST_OPEN_FILES = 2**20

# A key with its value, or with None to delete it.
Write = tuple[bytes, bytes | None]


class _Families(NamedTuple):
    """The column families of an open database, and the handle by which a write names the index."""

    entries: Any
    by_id: Any
    by_id_handle: Any


class Database:
    """Two column families of bytes, the entries and their index.

    The folder is made and locked at first use, and `close` removes it. Any other method may raise
    `StoreError`, which is then kept as `failure` and given to `on_failure`.
    """

    def __init__(self, folder: Path, on_failure: Callable[[StoreError], None] = lambda _: None) -> None:
        self.folder, self._on_failure = folder, on_failure
        self.failure: StoreError | None = None
        self._families: _Families | None = None
        self._on_close = ExitStack()
        self._on_close.callback(folders.remove, folder)
        self._unlogged = rocksdict.WriteOptions()
        self._unlogged.disable_wal = True  # type: ignore[assignment, method-assign]

    def open(self) -> _Families:
        if self._families is None:
            _allow_open_files()
            try:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if (held := folders.lock(self.folder)) is not None:
                    self._on_close.callback(os.close, held)
                entries = rocksdict.Rdict(str(self.folder), _options(), {_INDEX: _options(with_filter=True)})
                self._families = _Families(
                    entries, entries.get_column_family(_INDEX), entries.get_column_family_handle(_INDEX)
                )
            except Exception as error:  # rocksdict raises no narrower type
                self.fail(error)
        return self._families

    def get_index(self, keys: list[bytes]) -> list[bytes | None]:
        return self._get(self.open().by_id, keys)

    def get_entries(self, keys: list[bytes]) -> list[bytes | None]:
        return self._get(self.open().entries, keys)

    def write(self, entries: Iterable[Write], index: Iterable[Write]) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        put, delete = batch.put, batch.delete
        for writes, family in ((entries, None), (index, self.open().by_id_handle)):
            for key, value in writes:
                if value is None:
                    delete(key, family)
                else:
                    put(key, value, family)
        self._write(batch)

    def delete_range(self, start: bytes, stop: bytes) -> None:
        """Deletes the keys from `start` up to `stop`, in both column families."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        for family in (None, self.open().by_id_handle):
            batch.delete_range(start, stop, family)
        self._write(batch)

    def scan(self, start: bytes, count: int) -> Iterator[tuple[bytes, bytes]]:
        """So many entries from that key on, as they are at this call. There must be that many."""
        options = rocksdict.ReadOptions()
        options.fill_cache(False)  # type: ignore[call-arg]
        if count > _LONG_SCAN:
            options.set_readahead_size(_READ_AHEAD_BYTES)
        return self._scan(self.open().entries.iter(options), start, count)

    def checkpoint(self, folder: Path) -> None:
        """Writes all that is still in memory, and makes the copy in a folder that does not exist yet."""
        entries = self.open().entries
        try:
            rocksdict.Checkpoint(entries).create_checkpoint(str(folder))
        except Exception as error:
            self.fail(error)

    def close(self) -> None:
        families, self._families = self._families or (), None
        for family in families[:2]:
            with suppress(Exception):  # the files are about to be removed
                family.close()
        del families  # RocksDB stops its work once the last handle is gone
        self._on_close.close()

    def fail(self, cause: object) -> NoReturn:
        if self.failure is None:
            self.failure = folders.error_in(self.folder.parent, cause)
            self._on_failure(self.failure)
        raise type(self.failure)(*self.failure.args) from None  # the one that is kept must hold no frames

    def _get(self, family: Any, keys: list[bytes]) -> list[bytes | None]:
        try:
            values: list[bytes | None] = family.get(keys)
        except Exception as error:
            self.fail(error)
        return values

    def _write(self, batch: rocksdict.WriteBatch) -> None:
        entries = self.open().entries
        try:
            entries.write(batch, self._unlogged)
        except Exception as error:
            self.fail(error)

    def _scan(self, cursor: rocksdict.RdictIter, start: bytes, count: int) -> Iterator[tuple[bytes, bytes]]:
        """Reads entries with a cursor.

        rocksdict's own `items` would end at a damaged block, with no error.
        """
        valid, key, value, advance = cursor.valid, cursor.key, cursor.value, cursor.next
        for place in range(count):
            if place:  # a step past the last entry could have many deleted ones to skip
                advance()
            else:
                cursor.seek(start)
            if not valid():
                try:
                    cursor.status()
                except Exception as error:
                    self.fail(error)
                self.fail(folders.ENTRY_MISSING)
            yield key(), value()


def _allow_open_files() -> None:
    """Raises the process's limit on open files.

    RocksDB keeps each file open, and the usual soft limit of 1,024 would end at about 10 GB.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@cache
def _block_cache() -> rocksdict.Cache:
    return rocksdict.Cache(_BLOCK_CACHE_BYTES)


def _options(*, with_filter: bool = False) -> rocksdict.Options:
    """The options of a column family.

    Most look-ups of the index are for new ids, which a Bloom filter answers without the disk.
    """
    options, blocks = rocksdict.Options(raw_mode=True), rocksdict.BlockBasedOptions()
    blocks.set_block_cache(_block_cache())
    if with_filter:
        blocks.set_bloom_filter(_BLOOM_BITS_PER_KEY, False)
        options.set_memtable_prefix_bloom_ratio(0.02)
        options.set_memtable_whole_key_filtering(True)
    options.set_block_based_table_factory(blocks)
    options.create_if_missing(True)
    options.create_missing_column_families(True)
    options.set_compression_type(rocksdict.DBCompressionType.none())
    options.set_write_buffer_size(_WRITE_BUFFER_BYTES)
    options.set_max_write_buffer_number(3)
    options.set_max_bytes_for_level_base(_FILE_BYTES)
    options.set_target_file_size_base(_FILE_BYTES)
    options.set_target_file_size_multiplier(2)
    # Each checkpoint copies the manifest, and RocksDB's own log of its work would grow without end.
    options.set_max_manifest_file_size(2**20)
    options.set_max_log_file_size(2**20)
    options.set_keep_log_file_num(2)
    options.set_stats_dump_period_sec(0)
    options.set_stats_persist_period_sec(0)
    return options
