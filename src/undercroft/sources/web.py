"""A zip on a plain web server, such as Zenodo. It is checked by its members' own CRC-32s."""

import http.client
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from undercroft.sources.transfer import TIMEOUT_SECONDS, Remote, TransferError
from undercroft.version import __version__

_PIECE_BYTES = 1 << 20
_FAILURES = (OSError, http.client.HTTPException)


def describe(folder_url: str, filename: str) -> Remote:
    url = f"{folder_url}/{filename}"
    try:
        with _open(url, "HEAD", {}) as response:
            size, version = response.headers["Content-Length"], response.headers["ETag"]
    except urllib.error.HTTPError as error:
        raise TransferError(f"The server answered {error.code} for {url}.") from error
    except _FAILURES as error:
        raise TransferError(f"There is no network connection to {url} ({error}).") from error
    if not (size and size.isdecimal()):
        raise TransferError(f"The answer for {url} does not give the file's size.")
    return Remote(
        url, int(size), f"{size} {version}", partial(_pieces, url), _is_whole_zip, "the zip's checksums"
    )


def _open(url: str, method: str, headers: dict[str, str]) -> Any:
    request = urllib.request.Request(
        url, None, {"User-Agent": f"undercroft/{__version__}"} | headers, method=method
    )
    return urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)


def _pieces(url: str, start: int) -> Iterator[tuple[int, bytes]]:
    try:
        with _open(url, "GET", {"Range": f"bytes={start}-"}) as response:
            position = start if response.status == 206 else 0
            while data := response.read1(_PIECE_BYTES):
                yield position, data
                position += len(data)
    except _FAILURES as error:
        raise TransferError(str(error)) from error


def _is_whole_zip(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        return False
