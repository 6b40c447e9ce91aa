"""The user's model: a private copy of it, its outputs, its layers, and the head after a layer."""
