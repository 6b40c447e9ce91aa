"""Ways to change a dataset: edits of whole items, and regions that are replaced."""
