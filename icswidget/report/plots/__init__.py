"""Figures and printed tables, drawn from tables and arrays."""
