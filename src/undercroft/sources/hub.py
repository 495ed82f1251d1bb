"""A file on the Hugging Face Hub, checked against the Hub's SHA-256.

`hf_hub_download` starts again from nothing after an interruption and checks only the size, so the client is
asked only for the file's metadata and for its session.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from undercroft.sources.transfer import TIMEOUT_SECONDS, Remote, TransferError


def describe(repository: str, filename: str) -> Remote:
    url = huggingface_hub.hf_hub_url(
        repository, filename, repo_type="dataset", endpoint=os.environ.get("HF_ENDPOINT")
    )
    try:
        metadata = huggingface_hub.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
    except HfHubHTTPError as error:
        raise TransferError(f"The Hub answered {error.response.status_code} for {url}.") from error
    except Exception as error:  # which errors these are depends on the client's HTTP library
        raise TransferError(f"There is no network connection to {url} ({error}).") from error
    size, etag = metadata.size, metadata.etag
    if size is None or etag is None:
        raise TransferError(f"The answer for {url} has no size or checksum, so it is not the Hub's.")
    return Remote(url, size, etag, partial(_pieces, url), partial(_matches, etag), "the Hub's checksum")


def _matches(etag: str, path: Path) -> bool:
    with path.open("rb") as file:
        return (
            not re.fullmatch("[0-9a-f]{64}", etag) or hashlib.file_digest(file, "sha256").hexdigest() == etag
        )


def _pieces(url: str, start: int) -> Iterator[tuple[int, bytes]]:
    headers = build_hf_headers() | {"Accept-Encoding": "identity", "Range": f"bytes={start}-"}
    try:
        with huggingface_hub.get_session().stream(
            "GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS
        ) as response:
            if response.status_code not in (200, 206):
                raise ConnectionError(f"status {response.status_code}")
            position = start if response.status_code == 206 else 0  # a server may ignore the range
            for data in response.iter_bytes():
                yield position, data
                position += len(data)
    except Exception as error:
        raise TransferError(str(error)) from error
