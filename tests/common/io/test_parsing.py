import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.common.errors import UserError
from toolkit.common.io.parsing import (
    is_numeric,
    is_sequence,
    parse_labels,
    parse_numbers,
    parse_times,
)


def make_column(*cells):
    return pd.Series(cells, index=range(1, len(cells) + 1), name="x")


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_grouped_numbers_read_back(cents, marks):
    typed = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert parse_numbers(make_column(*typed)).tolist() == [each / 100 for each in cents]


def test_a_comma_with_two_readings_is_refused():
    with pytest.raises(UserError, match=r"Row 2.*decimals or thousands"):
        parse_numbers(make_column("12", "1,234"))


def test_only_required_cells_must_hold_numbers():
    cells = make_column("1", "", "inf", "n/a")
    numbers = parse_numbers(cells, required=[True, False, False, False])
    np.testing.assert_array_equal(numbers, [1, np.nan, np.nan, np.nan])
    with pytest.raises(UserError, match=r"Row 3 \(and 1 more\), column 'x', holds 'inf'"):
        parse_numbers(cells, required=[True, False, True, True])


def test_a_typo_does_not_turn_numbers_into_categories():
    assert is_numeric(make_column("1.5", "2", "3o", ""))
    assert not is_numeric(make_column("north", "south", "3"))
    assert not is_numeric(make_column("007", "7"))


def test_labels_are_the_same_from_text_and_from_numbers():
    assert list(parse_labels(make_column(3.0, 10.0))) == list(
        parse_labels(make_column(" 3", "10.0"))
    )
    assert list(parse_labels(make_column("007", "7")).categories) == ["007", "7"]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%d %b %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%Y%m%d%H%M%S",
        "%B %d, %Y %H:%M",
    ],
)
def test_dates_read_the_same_in_any_spelling(spelling):
    times = pd.to_datetime(["2024-05-02 10:30", "2024-01-31 15:00"])
    assert parse_times(make_column(*times.strftime(spelling))).tolist() == times.tolist()


@pytest.mark.parametrize("cell", ["20240131", "45322", "1706659200", 1706659200000, "31.01.2024"])
def test_numbers_that_stand_for_a_date(cell):
    assert parse_times(make_column(cell)).tolist() == [pd.Timestamp("2024-01-31")]


def test_day_or_month_first_is_never_guessed():
    with pytest.raises(UserError, match="day or the month first"):
        parse_times(make_column("01/02/2024", "03/04/2024"))
    with pytest.raises(UserError, match=r"`time_format"):
        parse_times(make_column("24-01-02", "24-01-13"))  # the year may be first
    assert parse_times(make_column("01/02/2024"), "%d/%m/%Y").tolist() == [
        pd.Timestamp("2024-02-01")
    ]


@pytest.mark.parametrize(
    ("spelling", "named"),
    [(None, False), ("%Y-%m-%dT%H:%M:%S.%f%z", False), ("%d/%m/%Y %H:%M %z", True)],
)
def test_zoned_times_become_utc_or_keep_their_clock(spelling, named):
    clock = pd.to_datetime(["2024-01-31 23:30", "2024-07-31 23:30"])
    zoned = clock.tz_localize("America/New_York")
    cells = make_column(*(zoned.strftime(spelling) if spelling else zoned))
    format = spelling if named else None
    assert parse_times(cells, format, wall_clock=True).tolist() == clock.tolist()
    assert parse_times(cells, format).dt.strftime("%d %H").tolist() == ["01 04", "01 03"]


def test_a_no_break_space_in_a_label_is_a_space():
    assert list(parse_labels(make_column("red shoe", "red\xa0shoe")).categories) == ["red shoe"]


@pytest.mark.parametrize(
    "cells",
    [
        ("4.00638E+12", "4.00638E+12", "4.00639E+12"),
        ("4,00638E+12",),
        ("17000000000000000.0",),
        (1.7e18, None),
        (np.float32(2**25),),
    ],
)
def test_ids_that_have_lost_digits_are_refused(cells):
    with pytest.raises(UserError, match="lost digits"):
        parse_labels(make_column(*cells))


def test_exact_ids_that_resemble_rounded_ones_are_kept():
    assert list(parse_labels(make_column("12e45", "1e+05"))) == ["12e45", "1e+05"]
    assert list(parse_labels(make_column(4006381333931.0))) == ["4006381333931"]


@pytest.mark.parametrize("cell", ["2024-03-10 13:00:00 UTC", "10 Mar 2024 13:00:00 GMT"])
@pytest.mark.parametrize("wall_clock", [False, True])
def test_a_named_utc_zone_is_read(cell, wall_clock):
    times = parse_times(make_column(cell), wall_clock=wall_clock)
    assert times.tolist() == [pd.Timestamp("2024-03-10 13:00")]


def test_the_letters_of_yes_and_no_are_levels_beside_other_letters():
    assert not is_numeric(make_column("N", "N", "N", "S"))
    assert is_numeric(make_column("N", "N", "Y", ""))


@pytest.mark.parametrize("length", [3, 2000])
def test_a_sequence_in_the_range_of_dates_keeps_its_order(length):
    column = make_column(*range(20_000_000, 20_000_000 + length))
    assert is_sequence(column)
    assert (parse_times(column).diff().dropna() > pd.Timedelta(0)).all()


def test_one_invalid_date_does_not_make_a_sequence():
    column = make_column(*range(20240201, 20240229), 20240231)
    assert not is_sequence(column)
    with pytest.raises(UserError, match="Row 29"):
        parse_times(column)
