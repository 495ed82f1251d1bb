"""Looking at the world: what is under the crosshair, and the whole picture."""

import math

import numpy as np

from undercroft.minecraft.sandbox.blocks import AIR, HEIGHT, TEXELS, TORCH, WIDTH
from undercroft.system.compiling import njit

SIDE = 64
"""Pixels. The field of view is 90 degrees each way."""
VIEW_DISTANCE = 20.0

_LAYER = WIDTH * WIDTH
_WRAP = WIDTH - 1
_ONE = float(1 << 32)
_HAZE, _ZENITH = (190.0, 212.0, 245.0), (112.0, 160.0, 250.0)
_FOG_START = 13.0
_OUTLINE = 0.05

Vector = tuple[float, float, float]


def view_axes(yaw: float, pitch: float) -> tuple[Vector, Vector, Vector]:
    """Ahead, right and up. A positive yaw turns right and a positive pitch looks down, in degrees."""
    sin_yaw, cos_yaw = math.sin(math.radians(yaw)), math.cos(math.radians(yaw))
    sin_pitch, cos_pitch = math.sin(math.radians(pitch)), math.cos(math.radians(pitch))
    return (
        (sin_yaw * cos_pitch, -sin_pitch, cos_yaw * cos_pitch),
        (cos_yaw, 0.0, -sin_yaw),
        (sin_yaw * sin_pitch, cos_pitch, cos_yaw * sin_pitch),
    )


@njit(cache=True, inline="always", fastmath=True, error_model="numpy")
def _is_on_torch(eye: Vector, ray: Vector, x: int, y: int, z: int) -> bool:
    """A torch is a thin upright rod in the middle of its cell."""
    to_x, to_z = x + 0.5 - eye[0], z + 0.5 - eye[2]
    nearest = (to_x * ray[0] + to_z * ray[2]) / max(ray[0] ** 2 + ray[2] ** 2, 1e-9)
    miss = (nearest * ray[0] - to_x) ** 2 + (nearest * ray[2] - to_z) ** 2
    return miss < 0.008 and 0 <= eye[1] + nearest * ray[1] - y < 0.6


@njit(cache=True, inline="always", fastmath=True, error_model="numpy")
def _cross_planes(blocks: np.ndarray, eye: Vector, ray: Vector, axis: int, limit: float) -> tuple[int, float]:
    """The first block that the ray enters through a plane square to `axis`, within `limit`, or -1."""
    through, inside = 1 / max(abs(ray[axis]), 1e-6), eye[axis] - math.floor(eye[axis])
    first = through * (inside if ray[axis] < 0 else 1 - inside)
    if first > limit:
        return -1, limit
    half = 0.5 if ray[axis] > 0 else -0.5  # into the middle of the cell behind each plane
    x = int(_ONE * (eye[0] + first * ray[0] + half * (axis == 0)))
    y = int(_ONE * (eye[1] + first * ray[1] + half * (axis == 1)))
    z = int(_ONE * (eye[2] + first * ray[2] + half * (axis == 2)))
    dx, dy, dz = int(_ONE * through * ray[0]), int(_ONE * through * ray[1]), int(_ONE * through * ray[2])
    for plane in range(int((limit - first) * abs(ray[axis])) + 1):
        place = np.uint64((y >> 32) * _LAYER + (z >> 32 & _WRAP) * WIDTH + (x >> 32 & _WRAP))
        if place >= np.uint64(HEIGHT * _LAYER):
            break
        kind = blocks[place]
        if kind != AIR and (kind != TORCH or _is_on_torch(eye, ray, x >> 32, y >> 32, z >> 32)):
            return np.int64(place), first + plane * through  # type: ignore[return-value]
        x, y, z = x + dx, y + dy, z + dz
    return -1, limit


@njit(cache=True, inline="always", fastmath=True, error_model="numpy", _nrt=False)
def cast(blocks: np.ndarray, eye: Vector, ray: Vector, limit: float, ceiling: int) -> tuple[int, int, float]:
    """The first block on a ray: its place in the flat `blocks` or -1, the axis it was met on, and how far.

    Lengths are in units of `ray`. No block lies at or above `ceiling`. The axes are taken one at a time,
    in fixed point, which is several times faster than asking at each cell which wall comes next.
    """
    if ray[1] > 0:
        limit = min(limit, (ceiling - eye[1]) / ray[1])
    by_y, limit = _cross_planes(blocks, eye, ray, 1, limit)
    by_x, limit = _cross_planes(blocks, eye, ray, 0, limit)
    by_z, limit = _cross_planes(blocks, eye, ray, 2, limit)
    if by_z >= 0:
        return by_z, 2, limit
    return (by_x, 0, limit) if by_x >= 0 else (by_y, 1, limit)


@njit(cache=True, inline="always", fastmath=True)
def pixel_ray(axes: tuple[Vector, Vector, Vector], row: int, column: int) -> Vector:
    ahead, right, up = axes
    across, above = (2 * column + 1) / SIDE - 1, 1 - (2 * row + 1) / SIDE
    return (
        ahead[0] + across * right[0] + above * up[0],
        ahead[1] + across * right[1] + above * up[1],
        ahead[2] + across * right[2] + above * up[2],
    )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", _nrt=False)
def survey(
    blocks: np.ndarray,
    eye: Vector,
    axes: tuple[Vector, Vector, Vector],
    ceiling: int,
    faces: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """For each pixel, fill in `faces` with 4 x the place + the axis (negative for sky), and `lengths`.

    Rays are cast on a coarse grid first. A pixel among four that show one face shows it too, and any other's
    ray skips the stretch that theirs found empty, as far out as a block is too wide to fit between them.
    """
    for gap in (4, 2, 1):
        for row in range(0, SIDE, gap):
            for column in range(0, SIDE, gap):
                down, across = (row & gap, column & gap) if gap < 4 else (0, 0)
                if gap < 4 and not (down or across):
                    continue
                top = row - down
                bottom = row + down
                left = column - across
                right = column + across
                clear = 0.0
                if gap < 4 and bottom < SIDE and right < SIDE:
                    face, a, b = faces[top, left], lengths[top, left], lengths[bottom, right]
                    alike = (
                        (face == faces[top, right])
                        & (face == faces[bottom, left])
                        & (face == faces[bottom, right])
                    )
                    if alike and (gap == 1 or face >= 0):
                        # Over a plane, the inverse of the length is linear in the pixel.
                        faces[row, column], lengths[row, column] = face, 2 * a * b / max(a + b, 1e-9)
                        continue
                    nearest = min(a, b, lengths[top, right], lengths[bottom, left])
                    clear = max(0.0, min(nearest - 1.0, SIDE / 4 / gap))
                ray = pixel_ray(axes, row, column)
                limit = VIEW_DISTANCE / math.sqrt(ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2)
                start = (eye[0] + clear * ray[0], eye[1] + clear * ray[1], eye[2] + clear * ray[2])
                place, axis, length = cast(blocks, start, ray, limit - clear, ceiling)
                faces[row, column] = 4 * place + axis if place >= 0 else -1
                lengths[row, column] = clear + length if place >= 0 else limit


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", _nrt=False)
def paint(
    blocks: np.ndarray,
    eye: Vector,
    axes: tuple[Vector, Vector, Vector],
    faces: np.ndarray,
    lengths: np.ndarray,
    textures: np.ndarray,
    cracks: np.ndarray,
    target: int,
    progress: float,
    picture: np.ndarray,
) -> None:
    """Colour a `survey`. The block at `target` is outlined, and cracked as far as `progress`."""
    for row in range(SIDE):
        for column in range(SIDE):
            ray, face, length = pixel_ray(axes, row, column), faces[row, column], lengths[row, column]
            norm = math.sqrt(ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2)
            if face < 0:
                height = min(1.0, max(0.0, 1.6 * ray[1] / norm))
                for channel in range(3):
                    picture[row, column, channel] = _HAZE[channel] + height * (
                        _ZENITH[channel] - _HAZE[channel]
                    )
                continue
            axis = face & 3
            u = eye[2] + length * ray[2] if axis == 0 else eye[0] + length * ray[0]
            v = eye[2] + length * ray[2] if axis == 1 else -eye[1] - length * ray[1]
            u, v = u - math.floor(u), v - math.floor(v)
            texel_row, texel_column = int(v * TEXELS) & (TEXELS - 1), int(u * TEXELS) & (TEXELS - 1)
            fog = min(1.0, max(0.0, (length * norm - _FOG_START) / (VIEW_DISTANCE - _FOG_START)))
            shade = 1 - fog
            if face >> 2 == target and (
                min(u, v, 1 - u, 1 - v) < _OUTLINE or cracks[texel_row, texel_column] < progress
            ):
                shade = 0.45
            kind, side = blocks[face >> 2], 3 if axis == 1 and ray[1] > 0 else axis
            for channel in range(3):
                colour = textures[kind, side, texel_row, texel_column, channel]
                picture[row, column, channel] = shade * colour + fog * _HAZE[channel]
