"""The public functions, and the results that they return. Each result is a view of a saved or computed record."""
