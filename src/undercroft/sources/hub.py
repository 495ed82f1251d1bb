"""Downloading one file from the Hugging Face Hub, resumably, and checked against the Hub's SHA-256.

`hf_hub_download` starts again from nothing after an interruption and checks only the size, so this asks the
client for the file's metadata and its session, and does the transfer itself.
"""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from undercroft.errors import UndercroftError, require
from undercroft.system.files import format_bytes
from undercroft.system.progress import ProgressBar

_FRUITLESS_TRIES = 4
_FIRST_PAUSE_SECONDS = 0.5
_TIMEOUT_SECONDS = 30


class TransferError(UndercroftError):
    """The Hub could not be reached, or did not deliver the file."""


def download(repository: str, filename: str, folder: Path) -> Path:
    """The whole, checked file, in `folder`. The caller holds a lock on the folder."""
    url = huggingface_hub.hf_hub_url(
        repository, filename, repo_type="dataset", endpoint=os.environ.get("HF_ENDPOINT")
    )
    target = folder / Path(filename).name
    if target.exists():
        return target
    size, etag = _describe(url)
    # Named for the version, so that parts of two versions are never joined.
    partial = folder / f"{hashlib.sha256(etag.encode()).hexdigest()[:16]}.partial"
    folder.mkdir(parents=True, exist_ok=True)
    for stale in set(folder.glob("*.partial")) - {partial}:
        stale.unlink()
    partial.touch()
    needed, free = size - partial.stat().st_size, shutil.disk_usage(folder).free
    require(
        needed <= free,
        f"{url} needs {format_bytes(needed)} in {folder}, which has {format_bytes(free)} free.",
    )
    _transfer(url, partial, size)
    with partial.open("rb") as file:
        intact = (
            not re.fullmatch("[0-9a-f]{64}", etag) or hashlib.file_digest(file, "sha256").hexdigest() == etag
        )
        os.fsync(file.fileno())
    if not intact or partial.stat().st_size != size:
        partial.unlink()
        raise TransferError(f"{url} arrived damaged: it fails the Hub's checksum. Try again.")
    return partial.rename(target)


def _describe(url: str) -> tuple[int, str]:
    try:
        metadata = huggingface_hub.get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)
    except HfHubHTTPError as error:
        raise TransferError(f"The Hub answered {error.response.status_code} for {url}.") from error
    except Exception as error:  # which errors these are depends on the client's HTTP library
        raise TransferError(f"There is no network connection to {url} ({error}).") from error
    if metadata.size is None or metadata.etag is None:
        raise TransferError(f"The answer for {url} has no size or checksum, so it is not the Hub's.")
    return metadata.size, metadata.etag


def _transfer(url: str, partial: Path, size: int) -> None:
    fruitless = 0
    with ProgressBar(f"Downloading {url.rpartition('/')[2]}", size) as bar, partial.open("r+b") as file:
        while (had := file.seek(0, os.SEEK_END)) < size:
            try:
                for position, data in _pieces(url, had):
                    file.seek(position)
                    file.write(data)
                    bar.update(file.tell(), f"{format_bytes(file.tell())} of {format_bytes(size)}")
                    if file.tell() > size:
                        return
                reason = "the file ended early"
            except TransferError as error:
                reason = str(error)
            fruitless = 0 if file.seek(0, os.SEEK_END) > had else fruitless + 1
            if fruitless == _FRUITLESS_TRIES:
                raise TransferError(
                    f"The download of {url} broke off at {format_bytes(had)} of {format_bytes(size)} ({reason}). "
                    "The same command resumes it."
                )
            time.sleep(_FIRST_PAUSE_SECONDS * (2**fruitless - 1))


def _pieces(url: str, start: int) -> Iterator[tuple[int, bytes]]:
    headers = build_hf_headers() | {"Accept-Encoding": "identity", "Range": f"bytes={start}-"}
    try:
        with huggingface_hub.get_session().stream(
            "GET", url, headers=headers, follow_redirects=True, timeout=_TIMEOUT_SECONDS
        ) as response:
            if response.status_code not in (200, 206):
                raise ConnectionError(f"status {response.status_code}")
            position = start if response.status_code == 206 else 0  # a server may ignore the range
            for data in response.iter_bytes():
                yield position, data
                position += len(data)
    except Exception as error:
        raise TransferError(str(error)) from error
