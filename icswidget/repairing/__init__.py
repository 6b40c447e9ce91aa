"""What follows an audit: mending a model that relies on a shortcut, and checking that it stays mended."""
