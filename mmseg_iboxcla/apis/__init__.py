"""The implementation of each command, for Python callers."""
