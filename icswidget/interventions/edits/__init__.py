"""Edits: the user's own, and the ready-made ones by kind of input."""
