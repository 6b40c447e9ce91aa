"""Effects set against changing the input. `make reproduce` writes their tables into docs/validity.md."""
