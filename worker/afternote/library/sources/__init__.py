"""Readers of the files that a library is built from."""
