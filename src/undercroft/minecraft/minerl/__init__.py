"""MineRL itself: its files, and its live game."""
