"""Runs the operator with no broker: reads files and frames, and writes its outputs and state to files."""
