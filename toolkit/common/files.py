"""Atomic writes: a file is either complete or absent."""

import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_PREFIX = ".partial-"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once its content is flushed to disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_partial_files(directory: Path, name: str = "") -> None:
    """Delete the temporary files that killed writers left. The caller must exclude live writers.

    Args:
        directory: Where to look, without recursion.
        name: The destination file whose temporary files to delete. By default, every one.
    """
    for path in directory.glob(f"{PARTIAL_PREFIX}*{glob.escape(name)}"):
        path.unlink(missing_ok=True)
