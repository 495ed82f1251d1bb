"""From what a user has (a store, raw recordings) to a dataset."""
