"""What every other part needs and none owns: checks, limits, progress, caches, workers."""
