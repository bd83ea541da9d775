import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from toolkit.common import inputs
from toolkit.common.cache import (
    load_cached_arrays,
    lock_verified_directory,
    release_reused_results,
    reuse_last_result,
)
from toolkit.common.files import write_atomically


@pytest.fixture
def load_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path / "cache"))
    source = tmp_path / "numbers.txt"
    source.write_text("1 2")

    def parse_numbers():
        load.parse_count += 1
        return {"flags": np.array([True]), "numbers": np.loadtxt(source)}

    def load():
        return load_cached_arrays((inputs.fingerprint(source),), parse_numbers)["numbers"].tolist()

    load.parse_count, load.source = 0, source
    return load


def test_concurrent_jobs_parse_once(load_numbers):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: load_numbers(), range(8))) == [[1, 2]] * 8
    assert load_numbers.parse_count == 1


def test_edited_source_is_parsed_again(load_numbers):
    load_numbers()
    load_numbers.source.write_text("1 3")
    assert load_numbers() == [1, 3]


def test_every_corrupted_byte_and_truncation_is_detected(load_numbers, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    load_numbers()
    [entry] = tmp_path.glob("cache/prepared/*.arrays")
    content = entry.read_bytes()
    corruptions = [content[:size] for size in (0, 4, 100, -1)] + [bytes(4), bytes(len(content))]
    corruptions += [
        content[:index] + bytes([byte ^ 1]) + content[index + 1 :]
        for index, byte in enumerate(content)
    ]
    for corruption in corruptions:
        entry.write_bytes(corruption)
        assert load_numbers() == [1, 2]
    assert load_numbers.parse_count == 1 + len(corruptions)


@pytest.mark.parametrize(("content", "is_kept"), [("code", True), ("cod", False), ("cope", False)])
def test_modified_verified_directory_is_emptied(tmp_path, monkeypatch, content, is_kept):
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path))
    with lock_verified_directory("compiled") as directory:
        (directory / "function").write_text("code")
    (directory / "function").write_text(content)
    with lock_verified_directory("compiled") as directory:
        assert (directory / "function").exists() == is_kept


def test_failed_write_preserves_the_old_file(tmp_path):
    def write_partially():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("ne")
            raise OSError("full")

    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(OSError, match="full"):
        write_partially()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_last_result_is_reused_until_its_arguments_or_inputs_change(tmp_path):
    path, references = tmp_path / "numbers.txt", []
    path.write_text("1 2")

    @reuse_last_result
    def load_scaled(scale):
        assert all(reference() is None for reference in references)  # one result at a time
        inputs.fingerprint(path)
        numbers = np.loadtxt(path) * scale
        references.append(weakref.ref(numbers))
        return numbers

    load_scaled(1)
    with inputs.record_inputs() as digests:
        assert load_scaled(1).tolist() == [1, 2]
    assert (len(references), list(digests)) == (1, [str(path)])
    assert load_scaled(2).tolist() == [2, 4]
    path.write_text("1 30")
    assert load_scaled(2).tolist() == [2, 60]
    release_reused_results()
    assert references[-1]() is None
