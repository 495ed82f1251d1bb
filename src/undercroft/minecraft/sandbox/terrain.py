"""Seeded worlds: rolling grass and oak woods, over stone with veins of ore."""

import numpy as np

from undercroft.minecraft.sandbox.blocks import AIR, HEIGHT, KIND, WIDTH

_MEAN_GROUND, _SOIL = 64, 3
_TREE_SPACING = 4
_VEINS = {"coal_ore": (20, 64, 12), "iron_ore": (20, 64, 8), "diamond_ore": (1, 16, 6)}
"""Veins to each 16 x 16 columns, the height that they stay below, and the most blocks in one."""


def make_world(rng: np.random.Generator) -> tuple[np.ndarray, tuple[float, float, float]]:
    """The blocks, and a place to stand as (x, y, z)."""
    ground = np.rint(_MEAN_GROUND + 1.5 * _smooth_noise(rng, 48) + 0.4 * _smooth_noise(rng, 16)).astype(
        np.int8
    )
    depth = ground - np.arange(HEIGHT, dtype=np.int8)[:, None, None]
    layers = np.array([AIR, KIND["grass"], *[KIND["dirt"]] * (_SOIL - 1), KIND["stone"]], np.uint8)
    blocks = layers[(depth + 1).clip(0, _SOIL + 1)]
    blocks[0] = KIND["bedrock"]
    for ore, (veins, below, size) in _VEINS.items():
        _add_veins(blocks, rng, KIND[ore], veins * (WIDTH // 16) ** 2, below, size)
    _add_trees(blocks, rng, ground.astype(int))
    z, x = rng.choice(np.argwhere((blocks != AIR).sum(0) == ground + 1))  # under open sky
    return blocks, (x + 0.5, ground[z, x] + 1.0, z + 0.5)


def _smooth_noise(rng: np.random.Generator, wavelength: float) -> np.ndarray:
    """[z, x], of unit variance. It is made of whole waves, so it wraps as the world does."""
    frequency = np.hypot(np.fft.fftfreq(WIDTH)[:, None], np.fft.rfftfreq(WIDTH))
    spectrum = np.fft.rfft2(rng.standard_normal((WIDTH, WIDTH))) * np.exp(-((frequency * wavelength) ** 2))
    noise = np.fft.irfft2(spectrum)
    return (noise - noise.mean()) / noise.std()


def _add_veins(
    blocks: np.ndarray, rng: np.random.Generator, ore: int, veins: int, below: int, size: int
) -> None:
    corners = rng.integers((1, 0, 0), (below - 1, WIDTH, WIDTH), (veins, 1, 3))
    cells = corners + rng.integers((2, 2, 3), size=(veins, size, 3))
    y, z, x = cells.reshape(-1, 3).T % WIDTH
    blocks[y, z, x] = np.where(blocks[y, z, x] == KIND["stone"], ore, blocks[y, z, x])


def _add_trees(blocks: np.ndarray, rng: np.random.Generator, ground: np.ndarray) -> None:
    woodedness = _smooth_noise(rng, 40)[::_TREE_SPACING, ::_TREE_SPACING]
    plots = np.argwhere(rng.random(woodedness.shape) < 0.2 + 0.12 * woodedness)
    z, x = (plots * _TREE_SPACING + rng.integers(_TREE_SPACING - 1, size=plots.shape)).T
    top = ground[z, x] + rng.integers(5, 7, len(plots))
    for rise, radius in ((-1, 2), (0, 2), (1, 1)):
        for dz, dx in np.argwhere(np.ones((2 * radius + 1,) * 2)) - radius:
            if min(abs(dz), abs(dx)) < radius:
                blocks[top + rise, (z + dz) % WIDTH, (x + dx) % WIDTH] = KIND["leaves"]
    for rise in range(1, 7):
        blocks[np.minimum(ground[z, x] + rise, top), z, x] = KIND["log"]
