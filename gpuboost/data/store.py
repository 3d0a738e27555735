"""Bytes that are written once, in any order, and then read as one array."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpuboost.backends.host import HostMemory
from gpuboost.errors import XGBoostError


class Store:
    """In memory."""

    is_mapped = False

    def __init__(self, n_bytes: int) -> None:
        self._bytes = HostMemory().empty(n_bytes, np.uint8)

    def write(self, offset: int, piece: np.ndarray) -> None:
        self._bytes[offset : offset + piece.nbytes] = piece.reshape(-1).view(np.uint8)

    def finish(self) -> np.ndarray:
        return self._bytes


class FileStore(Store):
    """In a file that has no name, so the system frees it however the process ends.

    It is written through the file, where a full disk is an error; through a map it is a crash.
    """

    is_mapped = True

    def __init__(self, n_bytes: int, folder: str) -> None:
        self._n_bytes, self._folder = max(n_bytes, 1), folder
        with self._reporting():
            self._file = tempfile.TemporaryFile(prefix="gpuboost-", dir=folder)  # noqa: SIM115
            self._file.truncate(self._n_bytes)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if hasattr(self, "_file"):
                self._file.raw.close()
            raise XGBoostError(
                f"Cannot keep a cache of {self._n_bytes:,} bytes in {self._folder}: "
                f"{error.strerror}. Make room there, or choose another folder with the "
                "iterator's cache_prefix or the variable TMPDIR."
            ) from None

    def write(self, offset: int, piece: np.ndarray) -> None:
        with self._reporting():
            self._file.seek(offset)
            self._file.write(np.ascontiguousarray(piece).data)

    def finish(self) -> np.ndarray:
        with self._reporting(), self._file:
            self._file.flush()
            return np.asarray(np.memmap(self._file, np.uint8, "r", shape=self._n_bytes))


def open_store(n_bytes: int, folder: str | None) -> Store:
    return Store(n_bytes) if folder is None else FileStore(n_bytes, folder)


def cache_folder(cache_prefix: str | os.PathLike[str] | None) -> str:
    """XGBoost starts its files' paths with `cache_prefix`, so it may go beyond a folder's."""
    if cache_prefix is None:
        return tempfile.gettempdir()
    path = os.path.abspath(cache_prefix)
    return path if os.path.isdir(path) else os.path.dirname(path)
