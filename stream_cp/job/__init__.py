"""The host that answers calls in a user's own process: `stream_cp.Job`, and what `stream-cp serve` runs."""
