"""The effect of a concept that is given as items and negatives: measured if it can be, and otherwise bounded.

The search reads up to 400 different inputs of each side, once for each layer. It tries a table's columns (columns.py),
cues (cues.py), the surroundings (surroundings.py) and the region that the CAV sees (regions.py). measuring.py gives a
measurement its interval, and bounds.py does what is left.
"""
