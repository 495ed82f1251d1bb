"""Writing a replay as a GIF or an MP4, or one step as a PNG."""

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

from PIL import Image, ImageDraw

from undercroft.errors import import_optional, require
from undercroft.game import Drawing
from undercroft.replay.replays import Replay, captions
from undercroft.system.files import publishing
from undercroft.system.fonts import load_font

MAX_GIF_FRAMES = 2000
"""Pillow holds a GIF's frames in memory."""

_LINE_PIXELS = 18
_CAPTION_PIXELS = 600


def require_film_path(path: Path) -> None:
    require(path.suffix.lower() in _WRITERS, f"{path} must end in .gif, .mp4 or .png.")
    if path.suffix.lower() == ".mp4":
        import_optional("av", "Writing an MP4", "video")


def write_film(replay: Replay, steps: Iterable[int], path: Path, frames_a_second: float) -> int:
    """Film those steps, up to the game's end. Returns the number of frames."""
    counter = itertools.count()
    images = (image for image, _ in zip(_images(replay, steps), counter, strict=False))
    with publishing(path) as draft:
        _WRITERS[path.suffix.lower()](images, draft, frames_a_second)
    return next(counter)


def _images(replay: Replay, steps: Iterable[int]) -> Iterator[Image.Image]:
    font = load_font(None, 13)
    for step in steps:
        frame = replay.frame(step)
        scene, lines = (
            Image.fromarray(Drawing.of(replay.game).draw(frame.observation)),
            captions(replay, frame),
        )
        size = (max(scene.width, _CAPTION_PIXELS), scene.height + _LINE_PIXELS * len(lines) + 6)
        # H.264 needs even sides.
        image = Image.new("RGB", (size[0] + size[0] % 2, size[1] + size[1] % 2), "#303030")
        image.paste(scene)
        for number, line in enumerate(lines):
            ImageDraw.Draw(image).text((4, scene.height + 4 + _LINE_PIXELS * number), line, "white", font)
        yield image
        if frame.end:
            return


def _write_gif(images: Iterator[Image.Image], path: Path, frames_a_second: float) -> None:
    frames = [image.quantize(128, Image.Quantize.FASTOCTREE) for image in images]
    delay = max(20, round(100 / frames_a_second) * 10)  # browsers slow down anything quicker
    frames[0].save(
        path, save_all=True, append_images=frames[1:], duration=[delay] * (len(frames) - 1) + [1500], loop=0
    )


def _write_mp4(images: Iterator[Image.Image], path: Path, frames_a_second: float) -> None:
    av = import_optional("av", "Writing an MP4", "video")
    first = next(images)
    with av.open(str(path), "w") as container:
        rate = Fraction(frames_a_second).limit_denominator(1000)
        stream = container.add_stream("libx264", rate=rate, options={"crf": "20", "preset": "veryfast"})
        stream.width, stream.height, stream.pix_fmt = first.width, first.height, "yuv420p"
        for image in itertools.chain([first], images):
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def _write_png(images: Iterator[Image.Image], path: Path, frames_a_second: float) -> None:
    next(images).save(path)


_WRITERS = {".gif": _write_gif, ".mp4": _write_mp4, ".png": _write_png}
