"""Repairs and checks, with the cues that the audit found, on examples that neither has seen."""
