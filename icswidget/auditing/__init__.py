"""Auditing a model on a labelled set: every class, its mistakes, and one model against another."""
