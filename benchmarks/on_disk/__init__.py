"""Millions of predictions that wait on disk, as in docs/disk.md. Linux only."""
