"""Finding concepts in a layer's activations, and checking them by covering their regions in the input."""
