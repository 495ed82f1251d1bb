"""The terminal, and notes of what it has shown earlier in the game.

The notes are inputs and nothing else. They say what is where and how long ago things happened; what to do
about it is learned.
"""
