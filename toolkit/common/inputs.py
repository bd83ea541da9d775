"""Fingerprints of the files that a run reads: its record, and the keys of the caches."""

import glob
import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

from toolkit.common.errors import UserError

_recorded_inputs: ContextVar[dict[str, str]] = ContextVar("recorded_inputs")


def fingerprint(path: Path) -> str:
    """Return the SHA-256 of a file, and record the file as an input of the current run."""
    if not path.is_file():
        problem = "is a directory, not a file" if path.is_dir() else "does not exist"
        raise UserError(f"{path} {problem}. Check the path.")
    digest = _hash_file(path)
    register_inputs({str(path.absolute()): digest})
    return digest


def fingerprint_parts(path: Path) -> list[Path]:
    """List the files of a table, and record them as one input of the current run.

    Args:
        path: A file, a directory or a glob pattern. A directory is searched recursively, without
            the names that start with `.` or `_`, which writers use for metadata.

    Returns:
        The files, sorted. The recorded digest changes if one is edited, added or removed.
    """
    parts = _list_parts(path)
    if not parts:
        problem = "contains no files" if path.is_dir() else "does not exist"
        raise UserError(f"{path} {problem}. Check the path.")
    register_inputs({str(path.absolute()): _hash_parts(path, parts)})
    return parts


def register_inputs(digests: Mapping[str, str]) -> None:
    """Add paths and their digests to the inputs of the current run, if there is one."""
    _recorded_inputs.get({}).update(digests)


@contextmanager
def record_inputs() -> Iterator[dict[str, str]]:
    """Collect the path and SHA-256 of each input that is fingerprinted inside the block."""
    digests: dict[str, str] = {}
    token = _recorded_inputs.set(digests)
    try:
        yield digests
    finally:
        _recorded_inputs.reset(token)
        register_inputs(digests)


def find_changed_inputs(digests: Mapping[str, str]) -> list[str]:
    """Return the recorded paths that are missing or whose content no longer has that digest."""
    return [
        name
        for name, digest in digests.items()
        if _hash_parts(Path(name), _list_parts(Path(name))) != digest
    ]


def _list_parts(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        return sorted(
            part
            for part in path.rglob("*")
            if part.is_file() and not any(name[0] in "._" for name in part.relative_to(path).parts)
        )
    # The existing ancestor is no pattern, even if its name contains brackets.
    root = next(parent for parent in path.absolute().parents if parent.is_dir())
    pattern = str(path.absolute().relative_to(root))
    matches = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 (skips dotfiles)
    paths = [root / match for match in matches if (root / match).exists()]
    return sorted({part for match in paths for part in _list_parts(match)})


def _hash_parts(path: Path, parts: list[Path]) -> str:
    if parts == [path]:
        return _hash_file(path)
    listing = [(str(part.absolute()), _hash_file(part)) for part in parts]
    return hashlib.sha256(repr(listing).encode()).hexdigest()


def _hash_file(path: Path) -> str:
    stat = path.stat()
    return _hash_file_version(path.absolute(), (stat.st_ino, stat.st_size, stat.st_ctime_ns))


@lru_cache(maxsize=16_384)
def _hash_file_version(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
