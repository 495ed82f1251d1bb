"""NetHack's default encoder: the terminal, and notes of what the game has shown so far.

The notes are inputs and nothing else. They say what is where and how long ago things happened; what to do about it
is learned. The modules, in the order in which a step passes through them:

    book      what is remembered of one game
    noting    updates those notes from the last key and the new screen
    items     does so for items and corpses
    routes    finds the shortest paths on the remembered map
    features  the table of features, and how each is worked out from the notes
    reader    runs all that over a batch of steps, and augments it for training
    encoder   the network
"""
