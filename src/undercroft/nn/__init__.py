"""The parts of a network that every game and algorithm shares."""
