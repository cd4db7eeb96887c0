"""DataFrames, Parquet and workbooks give what the same table gives as CSV."""

import sys
from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx, raises

from ngram import NgramError, example
from ngram.chain import Chain, attribute, read_sequences


@pytest.fixture(scope="module")
def clicks():
    return pd.read_csv(example("clicks.csv"), parse_dates=["time"])


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


FORMS = {
    "pandas": lambda frame: frame,
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0),
    "indexed by time": lambda frame: frame.set_index("time"),
    "indexed by user and time": lambda frame: frame.set_index(["user", "time"]),
    "categories and a zone": lambda frame: frame.assign(
        page=frame.page.astype("category"), time=frame.time.dt.tz_localize("Asia/Tokyo")
    ),
    "times as text": lambda frame: frame.assign(time=frame.time.dt.strftime("%d %b %Y %H:%M:%S")),
    "Polars": pl.from_pandas,
    "lazy Polars": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow": pa.table,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_events_from_a_frame(clicks, form):
    visits = read_sequences(form(clicks), gap="30m")
    assert visits == read_sequences(example("clicks.csv"), gap="30m")
    with raises(NgramError, match="end=False"):
        Chain.fit(visits)


def test_events_from_parquet_and_a_workbook(clicks, tmp_path):
    expected = read_sequences(example("clicks.csv"), gap="30m")
    clicks.sample(frac=1, random_state=0).to_parquet(tmp_path / "log.parquet")
    clicks.to_excel(tmp_path / "log.xlsx", startrow=2, startcol=1, index=False)
    for name in "log.parquet", "log.xlsx":
        assert read_sequences(tmp_path / name, gap="30m") == expected
    clicks.to_parquet(tmp_path / "parts", partition_cols=["page"])
    clicks.sort_values("user").set_index(["user", "time"]).to_excel(tmp_path / "merged.xlsx")
    for name in "parts", "merged.xlsx":
        assert sorted(read_sequences(tmp_path / name, gap="30m")) == sorted(expected)


def test_a_matrix_with_merged_captions(workbook):
    path = workbook(
        one=[
            [None, None, "To"],
            [None, None, "A", "B"],
            ["From", "A", 0.75, 0.25],
            [None, "B", 0, 1],
        ]
    )
    book = openpyxl.load_workbook(path)
    book["one"].merge_cells("C1:D1")
    book["one"].merge_cells("A3:A4")
    book.save(path)
    assert Chain.read(path).transition("A", "B") == 0.25


def test_a_workbook_s_numbers_have_no_other_reading(workbook):
    matrix = [[None, "a", "b"], ["a", 1.125, 3.375], ["b", 0, 1]]
    edges = [["from", "to", "n"], ["a", "a", 1.125], ["a", "b", 3.375], ["b", "b", 1]]
    for rows in matrix, edges:
        assert Chain.read(workbook(one=rows), counts=True, decimal=",").counts.sum() == 5.5


def test_a_workbook_s_durations_order_its_events(workbook):
    rows = [["time", "state"], [timedelta(hours=30), "b"], [timedelta(hours=9), "a"]]
    assert read_sequences(workbook(one=rows)) == [["a", "b"]]
    assert read_sequences(workbook(one=rows), gap="22h") == [["a", "b"]]
    assert read_sequences(workbook(one=rows), gap="20h") == [["a"], ["b"]]


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_two_ends_of_edges_may_differ_in_type(form):
    chain = Chain.read(form({"from": [2, 2, 1], "to": [3.0, 1.0, None]}), missing="skip")
    assert chain.states == ("2", "3", "1") and chain.transition("2", "1") == 0.5


def test_single_precision_states_keep_their_names():
    assert read_sequences(pd.DataFrame({"state": np.float32([0.1, 2])})) == [["0.1", "2"]]


def test_a_funnel_s_crosstab_is_square_but_its_rows_are_not_its_columns():
    sources, targets = ["start", "start", "cart"], ["cart", "exit", "exit"]
    table = pd.crosstab(pd.Series(sources), pd.Series(targets), normalize="index")
    with raises(NgramError, match=r"'exit', 'start'.*Chain\.read"):
        Chain(table)
    assert Chain.read(table).distribution("start") == {"cart": 0.5, "start": 0, "exit": 0.5}
    with raises(NgramError, match="'home', which has no column"):
        Chain.read(table.rename({"start": "home"}))


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
def test_nulls_are_missing_and_numbers_are_text(form):
    frame = form({"who": [7, 7, 7, 7], "n": [3, 1, 2, 4], "grade": [None, 1.0, 2.0, float("nan")]})
    assert read_sequences(frame, id="who", time="n", missing="skip") == [["1", "2"]]
    with raises(NgramError, match=r"the DataFrame: line 2 has a blank.*missing="):
        read_sequences(frame, id="who", time="n")


def test_columns_named_by_numbers():
    frame = pd.DataFrame([("u", 20, "b"), ("u", 10, "a"), ("v", 10, "c")])
    assert read_sequences(frame, id=0, time=1, state=2) == [["a", "b"], ["c"]]


def test_times_since_a_start():
    frame = pd.DataFrame({"time": pd.to_timedelta([90, 5], "s"), "state": ["b", "a"]})
    assert read_sequences(frame) == [["a", "b"]]


def test_a_wide_frame_and_one_of_paths():
    wide = pd.DataFrame({"firm": ["x", "y"], 2025: ["B", "A"], 2024: ["A", "A"]})
    assert read_sequences(wide) == [["A", "B"], ["A", "A"]]
    paths = example("journeys.csv")
    assert attribute(pd.read_csv(paths)) == attribute(pl.read_csv(paths)) == attribute(paths)


def test_a_matrix_or_edges_from_a_frame(tmp_path):
    steps = pd.DataFrame({"from": list("aaab"), "to": list("abba")})
    table = pd.crosstab(steps["from"], steps["to"], margins=True)
    table.to_parquet(tmp_path / "table.parquet")
    for source in steps, table, tmp_path / "table.parquet":
        assert Chain.read(source, counts=True).transition("a", "b") == approx(2 / 3)


def test_a_matrix_from_a_workbook(workbook):
    rows = [["Migration"], [], [None, "A", "B"], ["A", 0.875, 0.125], ["B", None, 1]]
    assert Chain.read(workbook(one=rows)).transition("A", "B") == 0.125
    assert Chain.read(workbook(notes=[["See over"]], one=rows)).absorbing == ["B"]
    several = workbook(notes=[["Made", "today"], ["By", "hand"]], one=rows)
    assert Chain.read(several, sheet="one").absorbing == ["B"]
    with raises(NgramError, match=r"'notes', 'one'.*sheet="):
        Chain.read(several)
    with raises(NgramError, match="line 5 holds '#DIV/0!'"):
        Chain.read(workbook(one=[*rows[:4], ["B", "#DIV/0!", 1]]))


@pytest.mark.parametrize("order", [1, 2])
def test_to_frame_and_back(order):
    chain = Chain.fit([list("abacab")], epsilon=0.1, order=order)
    frame = chain.to_frame()
    assert list(frame.index) == list(frame.columns) == list(chain.states)
    assert np.array_equal(frame.to_numpy(), chain.matrix.toarray())
    assert Chain(frame).states == chain.states


def test_refusals(clicks, tmp_path, workbook, monkeypatch):
    with raises(NgramError, match="read_sequences"):
        Chain.fit(clicks)
    with raises(NgramError, match="a path or a DataFrame, not a list"):
        read_sequences([["a", "b"]])
    with raises(NgramError, match="holds NaN"):
        Chain.fit([["a", pd.NA]])
    for name, start in ("cut.parquet", b"PAR1\x15"), ("cut.xlsx", b"PK\x03\x04"):
        (tmp_path / name).write_bytes(start + bytes(50))
        with raises(NgramError, match="cannot be read"):
            read_sequences(tmp_path / name)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with raises(NgramError, match=r"\[excel\]"):
        Chain.read(workbook(one=[[1]]))


@pytest.mark.parametrize(("index", "columns"), [([3, 2, 1], [1, 2, 3]), ([0, 1, 2], [2, 1, 0])])
def test_numbered_rows_are_matched_by_label(index, columns):
    frame = pd.DataFrame([[0.5, 0.25, 0.25], [0, 1, 0], [0.125, 0, 0.875]], index, columns)
    chain = Chain.read(frame)
    assert all(chain.transition(str(i), str(j)) == frame.loc[i, j] for i in index for j in columns)


def test_a_formula_with_no_value_is_no_zero(workbook):
    matrix = [[None, "A", "B", "Total"], ["A", 30, 70, "=B2+C2"], ["B", 1, 1, "=B3+C3"]]
    assert Chain.read(workbook(one=matrix), counts=True).transition("A", "B") == 0.7
    edges = [["from", "to", "n"], ["A", "A", 30], ["A", "B", "=10+60"]]
    for rows in [*matrix[:2], ["B", "=1+0", "=1+0"]], edges:
        with raises(NgramError, match="line 3 holds '#FORMULA with no saved value'"):
            Chain.read(workbook(notes=[["See over"]], one=rows), counts=True)


@pytest.mark.parametrize("form", [lambda frame: frame, pl.from_pandas, pa.table])
def test_typed_columns_stay_typed(form):
    ticks = 1_700_000_000_000_000_000 + np.array([3, 1, 2])
    for times in ticks, pd.to_datetime(ticks, utc=True), pd.to_timedelta(ticks):
        assert read_sequences(form(pd.DataFrame({"time": times, "state": list("cab")}))) == [
            list("abc")
        ]
    edges = pd.DataFrame({"from": ["a", "a"], "to": ["a", "b"], "n": [1.125, 3.375]})
    assert Chain.read(form(edges), decimal=",").counts.sum() == 4.5


def test_columns_that_arrow_has_no_plain_type_for():
    months = pd.PeriodIndex(["2026-02", "2026-01", "2026-03"], freq="M")
    frame = pd.DataFrame({"month": months, "state": [2, "one", None]})
    assert read_sequences(frame, missing="skip") == [["one", "2"]]
    paths = pd.DataFrame({"path": [["a", "b"], ["b"]], "converted": [True, False]})
    assert attribute(paths)["a"].first_touch == 1


def test_the_constructor_matches_rows_and_columns_by_label():
    # As `read_csv` gives it: numbers at the side, and text above.
    frame = pd.DataFrame([[0.1, 0.9], [0.6, 0.4]], index=[2, 1], columns=["1", "2"])
    assert Chain(frame).states == (2, 1) and Chain(frame).transition(2, 1) == 0.1
    reordered = Chain(frame, states=[1, 2])
    assert reordered.states == (1, 2) and reordered.transition(2, 1) == 0.1
    assert Chain(frame, states=["two", "one"]).transition("two", "one") == 0.1
