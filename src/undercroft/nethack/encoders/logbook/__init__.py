"""The encoder of `small` and `large`: the notebook, with what is carried, what lies underfoot, and earlier levels.

As there, the notes are inputs and nothing else.
"""
