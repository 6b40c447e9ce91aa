"""The quiz, in a notebook and as an offline page."""
