"""The store that keeps the join's tables on disk, in RocksDB.

Only a job with `state.directory` imports these modules, since they need the extra `disk`.
"""

from importlib.util import find_spec

from stream_cp.errors import UsageError

if not find_spec("fcntl"):
    raise UsageError("state.directory needs the file locks of Linux or macOS: remove it from the config")
if not find_spec("rocksdict"):
    raise UsageError("state.directory needs the extra 'disk': pip install 'stream-cp[disk]'")
