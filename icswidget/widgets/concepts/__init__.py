"""The concept widget. js/src/concepts draws it."""
