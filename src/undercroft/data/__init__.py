"""Stores and tapes: writing, opening and converting them, and drawing batches. Nothing here imports torch."""
