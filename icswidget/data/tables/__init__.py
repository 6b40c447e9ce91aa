"""Tables of annotations and labels: their files, their columns, and the row that goes with each item."""
