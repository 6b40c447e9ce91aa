"""Concepts that are given as items and negatives, against the same examples without the concept."""
