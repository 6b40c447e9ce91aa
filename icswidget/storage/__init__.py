"""Saved files: the container, a schema for each kind of file, and the migrations from earlier formats."""
