"""Any Gymnasium environment with discrete actions as a game, Minari's datasets, and Crafter."""
