"""Repairs and checks, with the cues that the audit found, on examples that neither has seen.

A model of photographs learns from 40% of the pictures. The audit and the repair get another 30%, which have the same
flaw. The last 30% are unseen, and are made again with the flaw reversed. The two parts of the method that were added
with MiniLM in view are that a dateline takes its city along, and that the features are scaled apart from the cues.
"""
