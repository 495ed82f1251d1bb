"""SMOTE (Chawla et al., 2002) on encodings, as a blend of two screens or two inventories is none at all."""

from collections.abc import Sequence

import torch
from torch import Tensor

from undercroft.nn.heads import by_head

_NEIGHBOURS = 5


def rare_classes(actions: Tensor, sizes: Sequence[int], is_rare: Tensor) -> Tensor:
    """A number for each distinct action that has a rare option, and -1 for the rest. is_rare: [sum(sizes)]"""
    heads = by_head(actions.clamp(min=0), sizes)
    classes, rare = torch.zeros_like(heads[0]), torch.zeros_like(heads[0], dtype=torch.bool)
    for taken, rare_options in zip(heads, is_rare.split(list(sizes)), strict=True):
        classes = classes * len(rare_options) + taken
        rare |= rare_options[taken]
    return classes.where(rare, -1)


def smote(encodings: Tensor, classes: Tensor, chance: float) -> Tensor:
    """With that chance, a step moves a random part of the way to one of the nearest others of its class.

    encodings: [steps, width]; classes: [steps], negative for a step that stays as it is.
    `classes` is on the CPU, as finding the rare steps on a GPU would wait for it.
    """
    if torch.compiler.is_compiling():  # it would be compiled again for each number of rare steps
        return torch.compiler.disable(smote)(encodings, classes, chance)
    (rare,) = (classes >= 0).nonzero(as_tuple=True)
    if len(rare) < 2:
        return encodings
    classes = classes[rare].to(encodings.device, non_blocking=True)
    rare = rare.to(encodings.device, non_blocking=True)
    points = encodings[rare]
    with torch.no_grad():
        distances = torch.cdist(points.float(), points.float(), compute_mode="donot_use_mm_for_euclid_dist")
        # A step that was drawn twice is no neighbour of itself.
        distances.masked_fill_((classes[:, None] != classes) | (distances == 0), torch.inf)
        distances, nearest = distances.topk(min(_NEIGHBOURS, len(rare)), largest=False)
        counts = distances.isfinite().sum(-1, keepdim=True)
        which, whether, how_far = torch.rand(3, len(rare), 1, device=points.device)
        neighbours = nearest.gather(1, (which * counts).long())[:, 0]
        how_far *= (whether < chance) & (counts > 0)
    return encodings.index_copy(0, rare, points.lerp(points[neighbours], how_far.to(points.dtype)))
