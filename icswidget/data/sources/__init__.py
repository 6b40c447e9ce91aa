"""Recognising and unpacking what a user hands over, such as a folder, a table or a loader. No model is run here."""
