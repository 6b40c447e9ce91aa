"""Concepts that are given as items and negatives, against the same examples without the concept.

- The planted shapes have six attributes in six CNNs, with 50 items a side.
- The photographs have 23 flaws and two backgrounds, each with its own head on ResNet-18, and four flaws are ignored.
  There are 50 items a side and 60 examples.
- CEBaB has a good aspect against a bad one on DistilBERT, with 100 items a side.
- Adult has seven conditions on columns in two MLPs, with 100 items a side and 300 examples.

A concept that the model ignores has 50 items and 100 matched negatives, and the model's weights are at right angles to
how it moves the activations.
"""
