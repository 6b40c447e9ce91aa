"""One class's concepts side by side: edits, found concepts, and those that have CAVs."""
