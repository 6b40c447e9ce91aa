"""Integrated Conceptual Sensitivity: concept vectors, their scores and their nulls."""
