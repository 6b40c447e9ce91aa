"""Matching pictures with words by SigLIP: concepts from a phrase, and names for discovered concepts."""
