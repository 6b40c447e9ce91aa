"""Cues: what goes with a class in the examples, and can be given to an example or taken from it."""
