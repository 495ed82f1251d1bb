"""Replaying a game, stored or being played: in the terminal, or as a film."""
