"""Tables that invite a wrong guess. Each is read rightly, or refused with the option it needs."""

from datetime import date, timedelta
from pathlib import Path

import pytest
from pytest import approx, raises

from ngram import NgramError
from ngram.chain import Chain, read_sequences
from tests.chain.exact import assert_close
from tests.cli.running import run

TABLES = Path(__file__).with_name("tables")


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return tmp_path / "data.csv"

    return save


@pytest.mark.parametrize(
    ("name", "options", "step", "chance"),
    [
        ("perday.csv", {"columns": "from,to,trips_per_day"}, ("home", "work"), 0.9),
        ("usercol.csv", {}, ("a", "a"), 2 / 3),
        ("tofrom-counts.csv", {"counts": True}, ("a", "b"), 0.1),
        ("tofrom-counts.csv", {"counts": True, "rows": "from"}, ("a", "b"), 50 / 140),
        ("hash-header.csv", {}, ("home", "cart"), 0.12),
        ("unknown-header.csv", {"columns": "von,nach,anzahl"}, ("home", "cart"), 0.12),
        ("r-unnamed-matrix.csv", {}, ("2", "1"), 0.35),
        ("r-unnamed-counts.csv", {"counts": True}, ("1", "2"), 0.2),
        ("matrix.json", {}, ("0", "1"), 0.3),
        ("percent-matrix.csv", {}, ("good", "fair"), 0.08),
    ],
)
def test_a_step(name, options, step, chance):
    assert Chain.read(TABLES / name, **options).transition(*step) == approx(chance)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("na-state.csv", {"missing": "cut"}, "dry dry, wet wet dry, dry wet"),
        ("na-state.csv", {"missing": "keep"}, "dry dry NA wet wet dry NA dry wet"),
        ("hash-state.txt", {}, "# . . #, . # . ., # # . ., . . # #"),
        ("daynum-time.csv", {}, "a b c d"),
        ("weekwrap.csv", {"time": "none"}, "a b c d"),
        ("weekwrap.csv", {"time": "week", "gap": "none"}, "c d a b"),
        ("midnight.csv", {"time": "none"}, "awake light deep rem"),
        ("date-step.csv", {}, "home cart buy"),
        ("cst.csv", {"zones": "CST=+8"}, "shanghai_first london_second"),
        ("cst.csv", {"zones": "CST=-6:00"}, "london_second shanghai_first"),
        ("summers.csv", {"gap": "4d"}, "sun sun sun, rain rain sun"),
        ("summers.csv", {"gap": "none"}, "sun sun sun rain rain sun"),
    ],
)
def test_sequences(name, options, expected):
    assert ", ".join(map(" ".join, read_sequences(TABLES / name, **options))) == expected


@pytest.mark.parametrize(
    ("command", "name", "flags"),
    [
        ("describe", "perday.csv", ["--columns from,to,trips_per_day"]),
        ("describe", "unknown-header.csv", ["--columns"]),
        ("describe", "r-unnamed-counts.csv", ["--counts"]),
        ("orders", "na-state.csv", ["line 4", "--missing cut", "--missing keep"]),
        ("orders", "weekwrap.csv", ["--time none"]),
        ("orders", "midnight.csv", ["--time none"]),
        ("orders", "cst.csv", ["--zones CST="]),
        ("orders", "summers.csv", ["line 4 to line 5", "--gap 4d", "--no-end"]),
        ("orders", "log.csv", ["--end exit", "--no-end"]),
        ("orders", "paths.csv", ["attribute"]),
    ],
)
def test_one_refusal_names_every_flag(command, name, flags):
    message = run("chain", command, str(TABLES / name), fails=True).stderr.splitlines()[-1]
    assert [flag for flag in flags if flag not in message] == []


def test_a_series_cut_at_missing_values():
    days = read_sequences(TABLES / "na-state.csv", missing="cut")
    assert Chain.fit(days, end=False).transition("dry", "wet") == 0.5


@pytest.mark.parametrize("mark", ["NA", "#N/A", "nan", "NULL", "None", "<NA>", "\\N"])
def test_the_ways_to_write_a_missing_value(saved, mark):
    for text in f"t,state\n1,a\n2,{mark}\n3,b\n", f"a {mark} b\n":
        assert read_sequences(saved(text), missing="skip") == [["a", "b"]]
        with raises(NgramError, match="missing='skip'"):
            read_sequences(saved(text))
    assert Chain.read(saved(f"from,to\na,b\nb,{mark}\n"), missing="skip").terminal == ["b"]


def test_repeated_starts_are_added():
    assert_close(Chain.read(TABLES / "initial-repeat.csv").initial, [0.8, 0.2])


def test_columns_with_no_row_absorb(saved, caplog):
    ratings = Chain.read(TABLES / "ratings-no-default-row.csv")
    assert ratings.absorbing == ["D", "NR"] and "'D', 'NR'" in caplog.text
    assert ratings.hit("B", "D", within=2) == approx(0.05144)
    counted = Chain.read(saved(",A,B,D,Issuers\nA,8,1,1,10\nB,1,2,2,5\n"), counts=True)
    assert (counted.states, counted.absorbing) == (("A", "B", "D"), ["D"])
    assert counted.interval("D", "D") == (1, 1)


def test_fasta(saved):
    bases = Chain.fit(read_sequences(TABLES / "bases.fa"))
    assert bases.states == tuple("ACGT") and bases.transition("C", "G") == approx(0.7)
    masked = saved(">one\nACgt\nNNAC\n\n>two\nGG\n")
    assert read_sequences(masked, missing="cut") == [list("ACGT"), list("AC"), list("GG")]
    assert read_sequences(saved(">protein\nMNLQ*\n")) == [list("MNLQ")]


@pytest.mark.parametrize(
    "change",
    [
        lambda visits: visits[:],
        lambda visits: visits[1:] + visits[:1],
        lambda visits: (visit for visit in visits if len(visit) > 2),
        lambda visits: [[page.upper() for page in visit] for visit in visits],
    ],
)
def test_the_demand_for_an_end_survives(change):
    with raises(NgramError, match="end=False"):
        Chain.fit(change(read_sequences(TABLES / "log.csv")))


def test_weekends_and_a_holiday_are_no_holes(saved):
    days = [date(2026, 3, 2) + timedelta(n) for n in range(60)]
    trading = [day for day in days if day.weekday() < 5 and (day.month, day.day) != (4, 3)]

    def series(days):
        return saved("date,state\n" + "".join(f"{day},{'ab'[day.day % 2]}\n" for day in days))

    assert len(read_sequences(series(trading))) == 1
    with raises(NgramError, match="gap='none'"):
        read_sequences(series(trading[:10] + trading[25:]))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "Title\n\n" + text + "\n\n",
        lambda text: text.replace(",", " ; "),
        lambda text: text.replace("u3", '"u3"').replace(",b", ',"b"'),
        lambda text: text.replace(",b", ', "b"'),
        lambda text: text.replace("\nu1,1499", "\n,,\nid,time,state\nu1,1499"),
        lambda text: text.replace("\nu1,1499", "\n\n \nu1,1499"),
        lambda text: text.replace("1499,b", "1499,b,"),
        lambda text: text.replace("state", "state,note").replace(",b", ",b,seen"),
        lambda text: text.replace("state", "state,note").replace(",b", ',b,"x,y"'),
    ],
)
def test_a_long_table_is_read_like_a_short_one(saved, change):
    rows = [f"u{i % 7},{i},{'ab'[i % 2]}" for i in range(2000)]
    expected = [["ab"[i % 2] for i in range(user, 2000, 7)] for user in range(7)]
    assert read_sequences(saved(change("\n".join(["id,time,state", *rows])))) == expected
    with raises(NgramError, match="line 2002 has 'NA'"):
        read_sequences(saved("\n".join(["id,time,state", *rows, "u5,2000,NA"])))


@pytest.mark.parametrize("odd", ['"u0",-1,"two\nlines"', "u0,-1,a\n"])
def test_a_long_table_keeps_its_line_numbers(saved, odd):
    rows = [f"u{i % 7},{i},{'ab'[i % 2]}" for i in range(3000)]
    rows[1500:1500] = ["", "id,time,state", odd]
    text = "\n".join(["id,time,state", *rows])
    assert sum(map(len, read_sequences(saved(text)))) == 3001
    with raises(NgramError, match="line 3006 has a blank"):
        read_sequences(saved(text + "\nu1,3001"))


@pytest.mark.parametrize("mark", [".", "-", "?", "na", "Null", "#NV", "(blank)"])
def test_what_people_type_for_a_missing_state(saved, mark):
    path = saved(f"day,state\n1,dry\n2,wet\n3,{mark}\n4,wet\n5,dry\n")
    with raises(NgramError, match="missing='cut'"):
        read_sequences(path)
    assert read_sequences(path, missing="cut") == [["dry", "wet"], ["wet", "dry"]]
    assert read_sequences(path, missing="keep") == [["dry", "wet", mark, "wet", "dry"]]


def test_a_minus_among_signs_is_a_state(saved):
    assert read_sequences(saved("day,state\n1,+\n2,-\n3,0\n")) == [["+", "-", "0"]]


def test_a_late_row_on_an_ordinary_night_is_sorted(saved):
    text = "time,state\n2026-10-24 02:20,b\n2026-10-24 02:50,c\n2026-10-24 02:10,a\n"
    assert read_sequences(saved(text)) == [["a", "b", "c"]]


def test_days_of_the_week_start_again(saved):
    with raises(NgramError, match="start again"):
        read_sequences(saved("day,state\n6,a\n7,b\n1,c\n2,d\n"))


@pytest.mark.parametrize(("unit", "first"), [("week", 26), ("day", 180), ("quarter", 1)])
def test_a_hole_between_years(saved, unit, first):
    rows = [f"{y},{first + i},{s}\n" for y in (2020, 2023) for i, s in enumerate("aab")]
    path = saved(f"year,{unit},state\n" + "".join(rows))
    with raises(NgramError, match="gap="):
        read_sequences(path)
    assert read_sequences(path, gap="200d") == [["a", "a", "b"]] * 2


def test_the_turn_of_the_year_is_no_hole(saved):
    text = "year,week,state\n2021,0,d\n2020,52,b\n2021,1,e\n2020,53,c\n2020,51,a\n2021,2,f\n"
    assert read_sequences(saved(text)) == [list("abcdef")]


@pytest.mark.parametrize(
    "text",
    [
        "home --> cart --> buy\nhome --> exit\n",
        "home => cart => buy\nhome => exit\n",
        "home >> cart >> buy\nhome >> exit\n",
        "['home', 'cart', 'buy']\n['home', 'exit']\n",
        '["home", "cart", "buy"]\n["home", "exit"]\n',
        "".join(
            f'{{"user": {user}, "time": {time}, "page": "{page}"}}\n'
            for user, pages in enumerate(["home cart buy", "home exit"])
            for time, page in enumerate(pages.split())
        ),
    ],
)
def test_paths_as_people_and_programs_write_them(saved, text):
    assert read_sequences(saved(text)) == [["home", "cart", "buy"], ["home", "exit"]]


@pytest.mark.parametrize("name", ["#", "No.", "Number"])
def test_row_numbers_are_no_weights(saved, name):
    chain = Chain.read(saved(f"{name},from,to\n1,a,b\n2,a,a\n3,a,a\n4,b,a\n"))
    assert chain.transition("a", "a") == approx(2 / 3)


@pytest.mark.parametrize("header", ["from,to,#", "from,to,No.", "0,1,2"])
def test_headings_that_do_not_say_what_the_numbers_are(saved, header):
    path = saved(f"{header}\na,b,90\na,a,10\nb,a,2\n")
    with raises(NgramError, match="columns="):
        Chain.read(path)
    assert Chain.read(path, columns=header).transition("a", "b") == approx(0.9)


@pytest.mark.parametrize(("first", "again"), [("", ","), (",", ""), ("", " ,,")])
def test_a_header_that_comes_again_may_end_in_other_commas(tmp_path, first, again):
    (path := tmp_path / "a.csv").write_text(f"from,to{first}\na,b\nb,a\nfrom,to{again}\na,a\n")
    assert Chain.read(path).states == ("a", "b")
    rows = f"id,time,state{first}\n1,1,a\n1,2,b\nid,time,state{again}\n2,1,b\n2,2,a\n"
    path.write_text(rows)
    assert read_sequences(path) == [["a", "b"], ["b", "a"]]


def test_quotes_in_tsv_follow_one_rule_throughout(tmp_path, monkeypatch):
    monkeypatch.setattr("ngram.io.tables.SAMPLE", 100)
    rows = ["from\tto", 'a\t"q"', *["a\tb"] * 2_000, 'a\t"a" b', 'b\t"q"']
    (path := tmp_path / "a.tsv").write_text("\n".join(rows))
    assert set(Chain.read(path).states) == {"a", "b", '"q"', '"a" b'}


def test_a_column_s_name_may_lack_its_dot(tmp_path):
    (path := tmp_path / "a.csv").write_text("No.,time,state\n1,1,a\n1,2,b\n2,3,b\n2,4,a\n")
    assert read_sequences(path, id="no") == [["a", "b"], ["b", "a"]]
