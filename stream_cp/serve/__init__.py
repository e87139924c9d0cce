"""`stream-cp serve`: a job behind HTTP. Its modules need the extra `serve`."""
