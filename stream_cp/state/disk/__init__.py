"""The store that keeps the join's tables on disk, in RocksDB.

Only a job with `state.directory` imports these modules, since they need the extra `disk`.
"""
