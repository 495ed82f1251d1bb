"""Decision Transformer (Chen et al., 2021): clone the recorded action, given the return that was still to come.

    undercroft train examples/decision_transformer.py --data games.store --use-prev-action --seq-len 32 --out runs/dt
    undercroft eval runs/dt --trust-code --target-return 20000

In play, the return to go is the target less the score so far. A step is one token, where the paper has three, and
attention slides over the last `context` steps, so that a game of any length can be played.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from undercroft.algorithms import (
    Algorithm,
    Batch,
    Core,
    Encoder,
    Losses,
    Outputs,
    adjustable,
    by_head,
    check_ranges,
    pick,
)


@dataclass(frozen=True)
class DTConfig:
    target_return: float = adjustable(10_000.0)
    """The score to aim at in play."""
    return_scale: float = 10_000.0
    """Returns are divided by this."""
    base_encoder: str | None = None
    """The game's encoder, to which the return is added. By default NetHack's notebook, or another game's usual."""
    context: int = 32
    """The steps that each layer attends to."""
    attention_layers: int = 2
    attention_heads: int = 4
    head_dim: int = 32

    def __post_init__(self) -> None:
        check_ranges(self, positive="return_scale context attention_layers attention_heads head_dim")


class WithReturn(Encoder):
    Config = DTConfig
    extra_inputs = ("returns_to_go",)

    def __init__(self, config: DTConfig, game, game_config) -> None:
        super().__init__()
        usual = "notebook" if game.name == "nethack" else game.presets["small"].get("encoder", "")
        self.base = game.make_encoder(config.base_encoder or usual, game_config)
        self.width = self.base.width
        self.reader = self.base.reader
        self.scores_actions = self.base.scores_actions
        self.scale = config.return_scale
        self.embed_return = nn.Linear(1, self.width)

    def initialize(self) -> None:
        self.base.initialize()

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return self.base.prepare(observations) | {"returns_to_go": observations["returns_to_go"]}

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        encoded = self.base(features)  # [steps, width], and then any scores of actions
        hoped = self.embed_return(features["returns_to_go"][:, None] / self.scale)
        return encoded + functional.pad(hoped, (0, encoded.shape[1] - self.width))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, context: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.by_distance = nn.Parameter(torch.zeros(heads, context))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: Tensor, distances: Tensor, hidden: Tensor) -> Tensor:
        # tokens: [batch, past + time, width]; distances: [time, past + time]; hidden: [batch, time, past + time]
        time = len(distances)
        bias = self.by_distance[None, :, distances].masked_fill(hidden[:, None], -torch.inf).flatten(0, 1)
        normed = self.norm(tokens)
        attended, _ = self.attention(normed[:, -time:], normed, normed, attn_mask=bias, need_weights=False)
        signal = tokens[:, -time:] + attended
        return signal + self.mlp(signal)


class Transformer(Core):
    """Its state is each layer's inputs at the last `context` steps, and a 1 for each that is of this game."""

    Config = DTConfig

    def __init__(self, inputs: int, config: DTConfig) -> None:
        width = config.attention_heads * config.head_dim
        super().__init__(width, state_size=config.context * (config.attention_layers * width + 1))
        self.context = config.context
        self.entry = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            Block(width, config.attention_heads, config.context) for _ in range(config.attention_layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, inputs: Tensor, state: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        # inputs: [batch, time, features]; state: [batch, state_size]; is_first: [batch, time]
        context = self.context
        pasts = state[:, context:].unflatten(1, (len(self.blocks), context, self.width))
        # Steps are numbered by their game: -1 for a blank, 0 for the one in the state, and up from there.
        games = torch.cat((state[:, :context].long() - 1, is_first.cumsum(1)), 1)
        places = torch.arange(games.shape[1], device=inputs.device)
        distances = places[context:, None] - places
        hidden = (games[:, context:, None] != games[:, None]) | (distances < 0) | (distances >= context)

        signal = self.entry(inputs)
        kept = [(games[:, -context:] == games[:, -1:]).to(signal.dtype)]
        for block, past in zip(self.blocks, pasts.unbind(1), strict=True):
            tokens = torch.cat((past, signal), 1)
            kept.append(tokens[:, -context:].flatten(1))
            signal = block(tokens, distances.clamp(0, context - 1), hidden)
        return self.norm(signal), torch.cat(kept, 1)


class DecisionTransformer(Algorithm):
    Config = DTConfig

    def heads(self, width: int) -> dict[str, nn.Module]:
        return {"policy": nn.Linear(width, self.num_actions)}

    def loss(self, batch: Batch) -> Losses:
        logits = batch.outputs["policy"].split(self.action_sizes, -1)
        taken = by_head(batch.actions, self.action_sizes)
        return {"loss": -sum(pick(head.log_softmax(-1), a) for head, a in zip(logits, taken, strict=True))}

    def play(self, outputs: Outputs) -> Tensor:
        return outputs["policy"]

    def play_inputs(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        return {"returns_to_go": (self.config.target_return - scores).clip(min=0)}
