"""What only old runs need. Nothing else in the package builds on it."""
