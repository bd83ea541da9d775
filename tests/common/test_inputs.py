import hashlib

import pytest

from toolkit.common import inputs
from toolkit.common.errors import UserError


@pytest.fixture
def parts_directory(tmp_path):
    directory = tmp_path / "log [1]"
    directory.mkdir()
    for name in ("b.csv", "a.csv"):
        (directory / name).write_text(name)
    return directory


def test_single_file_is_recorded_by_its_sha256(parts_directory):
    path = parts_directory / "a.csv"
    with inputs.record_inputs() as digests:
        assert inputs.fingerprint_parts(path) == [path]
    assert digests == {str(path): hashlib.sha256(b"a.csv").hexdigest()}


def test_directory_listing_is_recursive_and_skips_metadata(parts_directory):
    for name in ("_SUCCESS", ".a.crc", "day=2/c.csv", "_temporary/d.csv"):
        (parts_directory / name).parent.mkdir(exist_ok=True)
        (parts_directory / name).touch()
    names = [path.name for path in inputs.fingerprint_parts(parts_directory)]
    assert names == ["a.csv", "b.csv", "c.csv"]


@pytest.mark.parametrize("pattern", ["", "*.csv", "**"])
@pytest.mark.parametrize("change", ["add", "edit", "remove"])
def test_changed_part_is_detected(parts_directory, pattern, change):
    path = parts_directory / pattern
    with inputs.record_inputs() as digests:
        assert [part.name for part in inputs.fingerprint_parts(path)] == ["a.csv", "b.csv"]
    assert inputs.find_changed_inputs(digests) == []
    if change == "remove":
        (parts_directory / "a.csv").unlink()
    else:
        (parts_directory / ("c.csv" if change == "add" else "a.csv")).write_text("new")
    assert inputs.find_changed_inputs(digests) == [str(path)]


def test_pattern_without_matches_is_an_error(parts_directory):
    with pytest.raises(UserError, match="does not exist"):
        inputs.fingerprint_parts(parts_directory / "*.parquet")
