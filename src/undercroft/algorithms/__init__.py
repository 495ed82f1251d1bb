"""The algorithms, one to a file, and what a file of your own needs."""

from undercroft.algorithms.base import Algorithm, Batch, Losses
from undercroft.nn.encoder import Encoder
from undercroft.nn.heads import pick
from undercroft.nn.network import Outputs

__all__ = ["Algorithm", "Batch", "Encoder", "Losses", "Outputs", "pick"]
