"""Importing the real one registers its environments."""
