"""Fetch a MovieLens release once, into the cache."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from filelock import FileLock

from toolkit.common.cache import get_cache_directory
from toolkit.common.errors import UserError
from toolkit.common.inputs import fingerprint
from toolkit.common.progress import create_progress_bar

logger = logging.getLogger(__name__)

Release = Literal["ml-latest-small", "ml-100k", "ml-1m", "ml-10m", "ml-20m", "ml-25m", "ml-32m"]

BASE_URL = "https://files.grouplens.org/datasets/movielens"
SHA256 = {
    "ml-latest-small": "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
    "ml-100k": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-10m": "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862",
    "ml-20m": "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "ml-25m": "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    "ml-32m": "e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee",
}


def download_release(release: Release) -> Path:
    """The path of the release's verified zip. Of concurrent jobs, only one downloads it."""
    path = get_cache_directory("movielens") / f"{release}.zip"
    with FileLock(path.with_suffix(".lock")):
        if not (path.is_file() and fingerprint(path) == SHA256[release]):
            _fetch_file(f"{BASE_URL}/{path.name}", SHA256[release], path)
    return path


def _fetch_file(url: str, sha256: str, path: Path) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    logger.info("Downloading %s to %s", url, path)
    hint = f"Download it manually and set `path=THE_ZIP`, or save it as {path}."
    bar = create_progress_bar(f"Downloading {path.name}", total=1, unit="B")  # pooch sets the total
    bar.unit_scale, bar.delay = True, 0  # pooch resets the bar, which a delay would leave drawn
    with bar, ExitStack() as responses:  # pooch leaves a failed response open
        hooks = {"response": lambda response, **_: responses.enter_context(response)}
        downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=2**16, hooks=hooks)
        try:
            pooch.retrieve(url, sha256, path.name, path.parent, downloader=downloader)
        except OSError as error:
            cause = error.strerror or type(error).__name__
            raise UserError(f"Could not download {url} ({cause}). {hint}") from error
        except ValueError as error:
            raise UserError(f"The download of {url} has the wrong SHA-256. {hint}") from error
