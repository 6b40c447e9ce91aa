"""From what users hand over (folders, pictures, text, tables, tensors) to what a model takes."""
