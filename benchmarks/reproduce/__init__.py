"""The two papers' experiments. The tests run small versions of the same functions."""
