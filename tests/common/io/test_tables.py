import gzip

import pandas as pd
import pytest

from toolkit.common.errors import UserError
from toolkit.common.io.options import ReadOptions
from toolkit.common.io.parsing import parse_labels, parse_numbers
from toolkit.common.io.tables import read_column_names, read_table

CLEAN = "arm,reward,price\n007,1,1234.5\n7,0,2.5\nCafé,1,3.125\n"
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": "arm;reward;price\n007;1;1.234,5\n7;0;2,5\nCafé;1;3,125\n",
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Clicks, by arm\nExported,today,by hand\n\n" + CLEAN,
    "wrapped title": '"Clicks\nby arm",,\n' + CLEAN,
    "wrapped header": CLEAN.replace("price", '"pri\nce"'),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n7,", "\n\n,,\n  \n7,") + ",,\n",
    "padding and case": CLEAN.replace("arm,reward", " ARM ,Reward").replace(",", ", "),
    "words": CLEAN.replace(",1,", ",Yes,").replace(",0,", ",FALSE,"),
}


def read_values(path):
    frame = read_table(path, ["arm", "reward", "price"])
    return (
        list(parse_labels(frame.arm)),
        list(parse_numbers(frame.reward)),
        list(parse_numbers(frame.price)),
    )


def write_file(tmp_path, content, name="log [1].csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form):
    expected = (["007", "7", "Café"], [1, 0, 1], [1234.5, 2.5, 3.125])
    assert read_values(write_file(tmp_path, SAVED[form])) == expected


def test_gzip_and_parquet_read_like_csv(tmp_path):
    expected = read_values(write_file(tmp_path, CLEAN))
    assert (
        read_values(write_file(tmp_path, gzip.compress(CLEAN.encode()), "log.csv.gz")) == expected
    )
    pd.DataFrame(dict(zip(["Arm", "reward", "price"], expected, strict=True))).to_parquet(
        tmp_path / "log.parquet"
    )
    assert read_values(tmp_path / "log.parquet") == expected


def test_one_columns_decimal_commas_explain_anothers_points(tmp_path):
    assert read_values(write_file(tmp_path, "arm;reward;price\na;0,5;1.234\nb;1;950\n"))[2] == [
        1234,
        950,
    ]


def test_the_header_is_found_without_being_named(tmp_path):
    movies = "My films\nid,genres\n1,Action|Crime|Drama|War\n2,Comedy\n3,Drama\n"
    assert read_column_names(write_file(tmp_path, movies)) == ["id", "genres"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("arm,reward,price\n", "no rows"),
        (CLEAN.replace("reward", "rewards"), "no column 'reward'. Did you mean rewards"),
        (CLEAN.replace("price", "price,price"), "2 columns named 'price'"),
        (CLEAN + "x,1\n", "the line 'x,1' has 2"),
        (CLEAN.replace("\n", ",x\n").replace("5,x", '5,"5 inch', 1), "quote before '5 inch'"),
        (CLEAN + "Total,2,1240.125\n", "row of totals"),
        (CLEAN.replace("2.5", "#DIV/0!"), "Row 2, column 'price', holds '#DIV/0!'"),
        ("note,arm,reward,price\na,a,1,1\nb,,,\n", "Row 2, column 'arm', holds an empty cell"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read_values(write_file(tmp_path, content))


@pytest.mark.parametrize("cells", [("950", "1.234", "12.500"), ("950", "1,234", "12,500")])
def test_a_mark_with_two_readings_needs_the_decimal_setting(tmp_path, cells):
    path = write_file(tmp_path, "arm;reward\n" + "".join(f"a;{cell}\n" for cell in cells))
    with pytest.raises(UserError, match=r"Row 2.*`decimal=point`"):
        parse_numbers(read_table(path, ["reward"])["reward"])
    for decimal, mark in (("point", "."), ("comma", ",")):
        frame = read_table(path, ["reward"], options=ReadOptions(decimal=decimal))
        expected = [950, 1.234, 12.5] if mark in cells[1] else [950, 1234, 12500]
        assert parse_numbers(frame["reward"]).tolist() == expected


def test_a_frames_columns_match_as_a_files_do():
    frame = read_table(pd.DataFrame({" Arm": [1], "x": [2]}), ["arm"], optional=["propensity"])
    assert frame.to_dict("list") == {"arm": [1]}
