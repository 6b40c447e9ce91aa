"""Concepts that are given as items or annotations: their vectors, nulls, ICS and estimated effects."""
