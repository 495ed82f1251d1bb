"""Readers for the formats in which NetHack games are published."""
