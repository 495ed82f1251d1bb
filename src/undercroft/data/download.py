"""Bringing one large file here, through broken connections and killed processes.

huggingface_hub's client follows redirects, and waits for a busy server. Its `hf_hub_download` is of no use here: it
starts again from nothing after an interruption, and checks only the size.
"""

import hashlib
import os
import re
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    hf_raise_for_status,
    http_backoff,
    http_stream_backoff,
)

from undercroft.errors import UndercroftError, require
from undercroft.system.progress import ProgressBar, format_bytes
from undercroft.version import __version__

_FRUITLESS_TRIES = 4
_FIRST_PAUSE_SECONDS = 0.5
_OPTIONS: dict[str, Any] = {"follow_redirects": True, "timeout": 30, "retry_on_exceptions": ()}
_AS_STORED = {"Accept-Encoding": "identity"}
_CHECKSUM_HEADER = "X-Linked-Etag"
_HEADERS = {"User-Agent": f"undercroft/{__version__}"}


class TransferError(UndercroftError):
    """The host could not be reached, or did not deliver the file."""


class RefusedError(TransferError):
    """The host said no, and has been asked again as often as is worthwhile."""


class Remote(NamedTuple):
    url: str
    size: int
    version: str
    pieces: Callable[[int], Iterator[tuple[int, bytes]]]
    """From a position on: (position, data). A server may start again from 0."""
    is_intact: Callable[[Path], bool]
    check: str
    """What `is_intact` goes by, for the message."""


def fetch(remote: Remote, target: Path) -> Path:
    """The whole, checked file at `target`. The caller holds a lock on its folder."""
    # Named for the version, so that parts of two versions are never joined.
    folder = target.parent
    unfinished = folder / f"{hashlib.sha256(remote.version.encode()).hexdigest()[:16]}.partial"
    folder.mkdir(parents=True, exist_ok=True)
    for stale in set(folder.glob("*.partial")) - {unfinished}:
        stale.unlink()
    unfinished.touch()
    needed, free = remote.size - unfinished.stat().st_size, shutil.disk_usage(folder).free
    require(
        needed <= free,
        f"{remote.url} needs {format_bytes(needed)} in {folder}, which has {format_bytes(free)} free.",
    )
    _transfer(remote, unfinished)
    if unfinished.stat().st_size != remote.size or not remote.is_intact(unfinished):
        unfinished.unlink()
        raise TransferError(f"{remote.url} arrived damaged: it fails {remote.check}. Try again.")
    with unfinished.open("rb") as file:
        os.fsync(file.fileno())
    return unfinished.rename(target)


def _transfer(remote: Remote, unfinished: Path) -> None:
    url, size, fruitless = remote.url, remote.size, 0
    title = f"Downloading {url.rpartition('/')[2]}"
    with ProgressBar(title, size, unfinished.stat().st_size) as bar, unfinished.open("r+b") as file:
        while (had := file.seek(0, os.SEEK_END)) < size:
            refused = False
            try:
                for position, data in remote.pieces(had):
                    file.seek(position)
                    file.write(data)
                    bar.update(file.tell(), f"{format_bytes(file.tell())} of {format_bytes(size)}")
                    if file.tell() > size:
                        return
                reason = "the file ended early"
            except TransferError as error:
                reason = str(error)
                refused = isinstance(error, RefusedError)
            fruitless = 0 if file.seek(0, os.SEEK_END) > had else fruitless + 1
            if refused or fruitless == _FRUITLESS_TRIES:
                raise TransferError(
                    f"The download of {url} broke off at {format_bytes(had)} of {format_bytes(size)} ({reason}). "
                    "The same command resumes it."
                )
            time.sleep(_FIRST_PAUSE_SECONDS * (2**fruitless - 1))


def _head(url: str, headers: Mapping[str, str], described_by: str | None = None) -> Mapping[str, str]:
    """The headers of the last answer, or of the first redirect that has the header `described_by`."""
    try:
        response = http_backoff("HEAD", url, headers={**headers, **_AS_STORED}, **_OPTIONS)
        for redirect in response.history:
            if described_by and described_by in redirect.headers:
                return redirect.headers
        hf_raise_for_status(response)
    except HfHubHTTPError as error:
        raise RefusedError(f"The server answered {error.response.status_code} for {url}.") from error
    except Exception as error:  # which errors these are depends on the client's HTTP library
        raise TransferError(f"There is no network connection to {url} ({error}).") from error
    return response.headers


def _pieces(url: str, headers: Mapping[str, str], start: int) -> Iterator[tuple[int, bytes]]:
    headers = {**headers, **_AS_STORED, "Range": f"bytes={start}-"}
    try:
        with http_stream_backoff("GET", url, headers=headers, **_OPTIONS) as response:
            hf_raise_for_status(response)
            position = start if response.status_code == 206 else 0  # a server may ignore the range
            for data in response.iter_bytes():
                yield position, data
                position += len(data)
    except HfHubHTTPError as error:
        raise RefusedError(f"status {error.response.status_code}") from error
    except Exception as error:
        raise TransferError(str(error)) from error


def on_the_hub(repository: str, filename: str) -> Remote:
    """It is checked against the Hub's SHA-256."""
    # The client reads the variable only once, as it is imported.
    endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
    url = huggingface_hub.hf_hub_url(repository, filename, repo_type="dataset", endpoint=endpoint)
    # Not `get_hf_file_metadata`, which does not say whether its tag is the checksum or a server's own ETag.
    answer = _head(url, build_hf_headers(), described_by=_CHECKSUM_HEADER)
    size = answer.get("X-Linked-Size", answer.get("Content-Length", ""))
    version = answer.get(_CHECKSUM_HEADER, answer.get("ETag", "")).removeprefix("W/").strip('"')
    if not (size.isdecimal() and version):
        raise TransferError(f"The answer for {url} has no size or checksum, so it is not the Hub's.")
    pieces = partial(_pieces, url, build_hf_headers())
    if _CHECKSUM_HEADER in answer and re.fullmatch("[0-9a-f]{64}", version):
        return Remote(url, int(size), version, pieces, partial(_matches, version), "the Hub's checksum")
    return Remote(url, int(size), version, pieces, lambda _: True, "the check of its size")


def _matches(sha256: str, path: Path) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


def on_the_web(folder_url: str, filename: str) -> Remote:
    """A zip on a plain server, such as Zenodo. It is checked by its members' own CRC-32s."""
    url = f"{folder_url.rstrip('/')}/{filename}"
    answer = _head(url, _HEADERS)
    size = answer.get("Content-Length", "")
    if not size.isdecimal():
        raise TransferError(f"The answer for {url} does not give the file's size.")
    pieces = partial(_pieces, url, _HEADERS)
    return Remote(
        url, int(size), f"{size} {answer.get('ETag')}", pieces, _is_whole_zip, "the zip's checksums"
    )


def _is_whole_zip(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        return False
