"""Audits of models that learned from real photographs with a known flaw."""
