"""The audit widget."""
