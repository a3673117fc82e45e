"""Clocks as people write them."""

from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.dates import AmbiguousDates, looks_like_time, read_times

START = datetime(2024, 3, 14, 23, 59, 50, tzinfo=UTC)
STEPS_S = np.arange(40) / 2
FORMATS = [
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y/%m/%d %H:%M:%S,%f",
    "%Y%m%dT%H%M%S.%f",
    "%d/%m/%Y %H:%M:%S.%f",
    "%m/%d/%y %I:%M:%S.%f %p",
    "%d.%m.%Y %H:%M:%S.%f",
    "%d.%m.%Y %H.%M.%S.%f",
    "%d-%b-%Y %H:%M:%S.%f",
    "%B %d, %Y at %I:%M:%S.%f %p",
    "%a %b %d %H:%M:%S.%f UTC %Y",
    "%Y-%m-%d %H:%M:%S.%f %z",
    "[%H:%M:%S.%f %d/%m/%Y]",
]


def rows(header, stamps):
    return header + "\n" + "".join(f"{stamp};{n % 7}\n" for n, stamp in enumerate(stamps))


def written(form, start=START):
    return [(start + timedelta(seconds=step)).strftime(form) for step in STEPS_S]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", ["time", "ActivityMinute"])
def test_dates_in_one_column(write, read_group, form, name):
    group = read_group(write(rows(f"{name};x", written(form))))
    assert group.names == ("x",)
    np.testing.assert_array_equal(group.times_s, START.timestamp() + STEPS_S)


@given(st.datetimes(datetime(1970, 1, 2), datetime(2068, 1, 1)), st.sampled_from(FORMATS))
def test_any_moment_reads_back(moment, form):
    order = "mdy" if form.startswith("%m") else "dmy"
    (found,) = read_times(pa.array([(moment := moment.replace(tzinfo=UTC)).strftime(form)]), order)
    assert found == pytest.approx(moment.timestamp(), abs=1e-5, rel=0)


@given(st.lists(st.text("0123456789:./- TZ+apmMar\n", max_size=24), min_size=1, max_size=3))
def test_any_text_is_a_time_or_nan(cells):
    try:
        assert len(read_times(pa.array(cells), zone="UTC-6")) == len(cells)
    except AmbiguousDates:
        assert len(read_times(pa.array(cells), "dmy", "UTC-6")) == len(cells)


def test_a_zone_is_applied():
    cells = ["14.03.2024 10:00:00 +0100", "14.03.2024 04:00:00 GMT-5", "14.03.2024 09:00:00Z"]
    assert set(read_times(pa.array(cells))) == {datetime(2024, 3, 14, 9, tzinfo=UTC).timestamp()}


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14 04:00 EST",
        "14.03.2024 10:00:00 CET",
        "14.03.2024 11:00:00 MESZ",
        "3/14/2024 2:00 AM pdt",
        "14 Mar 2024 10:00 (CET)",
        "Thu Mar 14 05:00:00 EDT 2024",
        "2024-03-14 17:00:00 +0800 CST",
        "Thu Mar 14 2024 14:30:00 GMT+0530 (India Standard Time)",
    ],
)
def test_a_zones_abbreviation_is_applied(cell):
    assert read_times(pa.array([cell])) == datetime(2024, 3, 14, 9, tzinfo=UTC).timestamp()
    assert looks_like_time(cell)


def test_a_recording_runs_on_through_the_end_of_summer_time(write, read_group):
    times = pd.date_range("2024-10-27 00:59:50Z", periods=len(STEPS_S), freq="s")
    cells = times.tz_convert("Europe/Paris").strftime("%Y-%m-%d %H:%M:%S %Z")
    assert (np.diff(read_group(write(rows("time;x", cells))).times_s) == 1).all()


def test_an_unclear_zone_is_asked_for(write, read_group):
    path = write(rows("time;x", written("%Y-%m-%d %H:%M:%S.%f CST")))
    with pytest.raises(UserError, match=r"line 2.*CST, which is unclear.*--zone"):
        read_group(path)
    times_s = read_group(path, zone="UTC-6").times_s
    np.testing.assert_array_equal(times_s, START.timestamp() + 6 * 3600 + STEPS_S)


def test_separate_columns_and_times_alone_run_through_midnight(write, read_group):
    both = read_group(write(rows("Date;Time;x", written("%d/%m/%Y;%I:%M:%S.%f %p"))))
    np.testing.assert_array_equal(both.times_s, START.timestamp() + STEPS_S)
    alone = read_group(write(rows("Time;x", written("%H:%M:%S.%f"))))
    np.testing.assert_array_equal(alone.times_s, 86_390 + STEPS_S)
    minutes = read_group(write(rows("Time;x", written("%M:%S.%f"))))
    np.testing.assert_array_equal(minutes.times_s, 3590 + STEPS_S)


def test_day_and_month_are_never_guessed(write, read_group):
    noon = datetime(2024, 3, 4, 12, tzinfo=UTC)
    path = write(rows("time;x", written("%m/%d/%Y %H:%M:%S.%f", noon)))
    with pytest.raises(UserError, match=r"line 2.*--dates"):
        read_group(path)
    assert read_group(path, dates="mdy").times_s[0] == noon.timestamp()
    assert read_group(path, ignore="time", rate=4).times_s[1] == 0.25
    night = START.replace(day=4)
    path = write(rows("time;x", written("%m/%d/%Y %H:%M:%S.%f", night)))
    assert read_group(path).times_s[0] == night.timestamp()


def test_durations_in_excel_and_parquet(tmp_path, read_group):
    elapsed = pd.to_timedelta(86_390 + STEPS_S, "s")
    book = openpyxl.Workbook()
    for row in [("time", "x"), *((each, 1.5) for each in elapsed.to_pytimedelta())]:
        book.active.append(row)
    book.save(tmp_path / "r.xlsx")
    frame = pd.DataFrame({"time": elapsed.as_unit("ms"), "x": 1.5})
    frame.to_parquet(tmp_path / "r.parquet")
    frame.set_index("time").rename_axis(None).to_parquet(tmp_path / "indexed.parquet")
    frame.to_csv(tmp_path / "r.csv", index=False)
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(read_group(path).times_s, 86_390 + STEPS_S)


def test_a_clock_far_from_the_rate_is_not_believed(write, read_group):
    path = write(rows("time;x", 1500 + 10 * np.arange(99)))
    np.testing.assert_allclose(np.diff(read_group(path, rate=100).times_s), 0.01)
    for options in (
        {"rate": 250},
        {"rate": 100, "clock_unit": "s"},
        {"rate": 100, "clock_unit": "us"},
    ):
        with pytest.raises(UserError, match="--clock-unit"):
            read_group(path, **options)


def test_a_channel_named_for_time_is_no_clock_unless_it_rises(write, read_group):
    path = write(rows("stride_time;x", 1 + np.arange(40) % 3 / 10))
    assert read_group(path, rate=1).names == ("stride_time", "x")
    assert read_group(write(rows("accel_time_list;x", STEPS_S))).names == ("x",)


def test_excels_count_of_days(write, read_group):
    path = write(rows("time;x", 25_569 + (START.timestamp() + STEPS_S) / 86_400))
    with pytest.raises(UserError, match="--clock-unit d"):
        read_group(path)
    assert (read_group(path, clock_unit="d").times_s == START.timestamp() + STEPS_S).all()
