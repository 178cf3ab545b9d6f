"""Reaches any of fsspec's filesystems from C++."""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .. import _native
from .._native import Error

Entry = tuple[str, int, str]  #: A URI, the file's size or -1 for a folder, and its version.
_VERSIONS = (
    "ETag",
    "etag",
    "blob_id",
    "generation",
    "mtime",
    "Last-Modified",
    "last_modified",
    "created",
)


def mount(locations: Iterable[Any], storage_options: Mapping[str, Any] | None) -> None:
    """Has fsspec serve these URIs. Arrow serves `file://`, and `s3://` unless it has options."""
    for uri in map(str, locations):
        scheme = re.match(r"([^/]+)://", uri)
        if uri.startswith("pipe:") or (scheme and "::" in scheme[1]):
            raise Error(f"{uri}: commands and chained URIs cannot seek; give the files' own URIs")
        if scheme and (storage_options or scheme[1] not in ("s3", "file")):
            fixed = re.split(r"[*?[{]", uri)[0]
            prefix = fixed if fixed == uri else fixed[: fixed.rfind("/")]
            store = FsspecStore(dict(storage_options or {}))
            store.open(uri)
            _native.mount(prefix.rstrip("/"), store)


def _retried(request: Callable[[], Any]) -> Any:
    """Asks again while a server says that it is busy, or drops the connection."""
    for pause in (0.1, 0.5, 2, 5):
        try:
            return request()
        except Exception as error:
            status = getattr(error.__cause__ or error, "status", None)
            dropped = type(error).__name__ in ("ServerDisconnectedError", "ClientPayloadError")
            if not (dropped or status in (429, 500, 502, 503, 504)):
                raise
        time.sleep(pause)
    return request()


@dataclass
class FsspecStore:
    """What the extension module asks of a store. Its threads call these concurrently."""

    options: dict[str, Any] = field(repr=False)

    def open(self, uri: str) -> tuple[Any, str]:
        """fsspec keeps the filesystem for later calls in this process."""
        try:
            import fsspec

            filesystem, path = fsspec.core.url_to_fs(uri, **self.options)
        except (ImportError, ValueError) as error:
            raise Error(
                f"{uri}: this needs fsspec and its package for that store ({error})"
            ) from None
        return filesystem, path

    def status(self, uri: str) -> Entry | None:
        filesystem, path = self.open(uri)
        try:
            info = _retried(partial(filesystem.info, path))
        except FileNotFoundError as error:
            # The HTTP filesystem reports a refusal or a dead server as a missing file.
            if (
                error.__cause__
                and getattr(error.__cause__, "status", None) != 404
                and uri.startswith("http")
            ):
                raise error.__cause__ from None
            return None
        if info["type"] == "directory" or info.get("mimetype") == "text/html":
            return uri, -1, ""
        if info.get("size") is None:
            raise OSError("the server does not say how large the file is; copy it to a disk")
        return uri, info["size"], str(next((info[key] for key in _VERSIONS if info.get(key)), ""))

    def list(self, uri: str) -> list[Entry]:
        """Some listings lack sizes or versions, so each file is asked for its own."""
        filesystem, path = self.open(uri)
        filesystem.invalidate_cache(path)
        below = path.rstrip("/") + "/"
        found = [name for name in filesystem.find(below) if name.startswith(below)]
        with ThreadPoolExecutor(16) as pool:
            entries = pool.map(self.status, [f"{uri}/{name.removeprefix(below)}" for name in found])
        return [entry for entry in entries if entry]

    def read(self, uri: str, offset: int, size: int) -> bytes:
        filesystem, path = self.open(uri)
        data: bytes = _retried(partial(filesystem.cat_file, path, start=offset, end=offset + size))
        if len(data) > size:
            raise OSError("the server ignores range requests; copy the files to a disk")
        return data

    def write(self, uri: str, data: bytes) -> None:
        filesystem, path = self.open(uri)
        filesystem.pipe_file(path, data)

    def remove(self, uri: str) -> None:
        filesystem, path = self.open(uri)
        filesystem.rm_file(path)
