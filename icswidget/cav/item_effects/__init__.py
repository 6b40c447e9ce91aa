"""The effect of a concept that is given as items and negatives: measured if it can be, and otherwise bounded."""
