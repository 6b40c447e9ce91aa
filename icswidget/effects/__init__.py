"""How much a concept matters: change the input, run the model, and test the difference."""
