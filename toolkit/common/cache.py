"""Prepared data and compiled code that runs and concurrent sweep jobs share."""

import hashlib
import inspect
import logging
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import platformdirs
from filelock import FileLock

from toolkit.common import inputs
from toolkit.common.files import remove_partial_files, write_atomically

logger = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]

_CHECKSUM_SIZE = 4
_CHUNK_SIZE = 2**18


def get_cache_directory(name: str) -> Path:
    """Return the directory `name` under `TOOLKIT_CACHE`, or under the user's cache directory."""
    root = os.environ.get("TOOLKIT_CACHE") or platformdirs.user_cache_dir("toolkit")
    directory = Path(root).expanduser() / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def load_cached_arrays(key: tuple[object, ...], build: Callable[[], Arrays]) -> Arrays:
    """Return the named arrays of `build`, which runs once per key across processes.

    Args:
        key: The fingerprints of the inputs, and the settings that affect the arrays.
        build: Called again if the entry is corrupt, or if the file that defines it was edited.
    """
    source = Path(inspect.getfile(build)).read_bytes()
    name = hashlib.sha256(repr(key).encode() + source).hexdigest()[:32]
    path = get_cache_directory("prepared") / f"{name}.arrays"
    with FileLock(path.with_suffix(".lock")):
        if path.exists() and (arrays := _read_entry(path)) is not None:
            return arrays
        logger.info("Preparing data for the cache, as %s", path.name)
        remove_partial_files(path.parent, path.name)
        arrays = build()
        with write_atomically(path) as temporary_path:
            _write_entry(temporary_path, arrays)
        return arrays


def _write_entry(path: Path, arrays: Arrays) -> None:
    """Write a checksum of all later bytes, then the names and each array in NPY format.

    NPZ does not suffice: its checksums cover neither its index nor bytes that are not read.
    """
    with path.open("wb+") as file:
        file.write(bytes(_CHECKSUM_SIZE))
        for array in (np.array(list(arrays)), *arrays.values()):
            np.save(file, array, allow_pickle=False)
        checksum = _compute_checksum(file)
        file.seek(0)
        file.write(checksum)


def _read_entry(path: Path) -> Arrays | None:
    with path.open("rb") as file:
        if file.read(_CHECKSUM_SIZE) != _compute_checksum(file):
            return None
        file.seek(_CHECKSUM_SIZE)
        return {name: np.load(file) for name in np.load(file).tolist()}


def _compute_checksum(file: BinaryIO) -> bytes:
    file.seek(_CHECKSUM_SIZE)
    checksum = 1  # so that a file of zeros is not valid
    for chunk in iter(partial(file.read, _CHUNK_SIZE), b""):
        checksum = zlib.crc32(chunk, checksum)
    return checksum.to_bytes(_CHECKSUM_SIZE)


@contextmanager
def lock_verified_directory(name: str) -> Iterator[Path]:
    """Lock the cache directory `name`, and empty it if it changed since it was last released.

    It is for files that their reader does not verify: corrupt machine code would crash the run.
    """
    parent = get_cache_directory(name)
    directory = parent / "files"
    with FileLock(parent / "lock"):
        if not _get_checksum_path(directory).exists():
            shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(exist_ok=True)
        yield directory
        _get_checksum_path(directory).touch()


def _get_checksum_path(directory: Path) -> Path:
    """The sibling of `directory` that is named after the hash of its contents."""
    contents = (file.read_bytes() for file in sorted(directory.rglob("*")) if file.is_file())
    return directory.with_name(hashlib.sha256(b"".join(contents)).hexdigest())


class _RetainedCall(NamedTuple):
    arguments: tuple[object, ...]
    input_digests: dict[str, str]
    result: Any


_retained_calls: dict[object, _RetainedCall] = {}


def reuse_last_result[**Arguments, Value](
    load: Callable[Arguments, Value],
) -> Callable[Arguments, Value]:
    """Decorate a task's loader, so that consecutive sweep jobs in one process share its result.

    The result is reused while the arguments compare equal and the files that the loader
    fingerprinted are unchanged. Those files count as inputs of each job. Callers must not mutate
    the result.
    """

    @wraps(load)
    def load_or_reuse(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        call = _retained_calls.pop(load, None)
        if (
            call is None
            or call.arguments != (args, kwargs)
            or inputs.find_changed_inputs(call.input_digests)
        ):
            del call  # frees the previous result before the next is loaded
            with inputs.record_inputs() as input_digests:
                call = _RetainedCall((args, kwargs), input_digests, load(*args, **kwargs))
        _retained_calls[load] = call
        inputs.register_inputs(call.input_digests)
        return call.result

    return load_or_reuse


def release_reused_results() -> None:
    """Free every result that `reuse_last_result` retains."""
    _retained_calls.clear()
