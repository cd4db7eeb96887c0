"""Event logs and lines of states, as people save them."""

import random
from datetime import datetime, timedelta

import pytest

from ngram import NgramError, example
from ngram.chain import Chain, read_sequences

EVENTS = [
    ("u2", datetime(2026, 3, 2, 13, 5), "cart"),
    ("u1", datetime(2026, 2, 27, 23, 50), "home"),
    ("u1", datetime(2026, 2, 28, 12, 10), "home"),
    ("u2", datetime(2026, 3, 2, 12, 35), "home"),
    ("u1", datetime(2026, 2, 28, 0, 10), "buy now"),
]
VISITS = [["home", "buy now"], ["home"], ["home", "cart"]]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return read_sequences(tmp_path / "data.csv", **options)

    return read


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %dth, %Y at %I:%M%p",
        "%a, %d %b %Y %H:%M:%S +0100",
        "%a %b %d %H:%M:%S %Y",
        "%d/%b/%Y:%H:%M:%S -0700",
        "%Y-%m-%d %H:%M EST",
        "%Y-%m-%d %H:%M UTC+1",
        "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Standard Time)",
        "%Y年%m月%d日 %H:%M",
        "%d.%m.%Y, %H:%M Uhr",
    ],
)
def test_dates_in_the_usual_spellings(read, spelling):
    rows = [f'{user},"{time.strftime(spelling)}",{page}\n' for user, time, page in EVENTS]
    assert read("id,time,state\n" + "".join(rows), gap="30m") == VISITS


@pytest.mark.parametrize(
    ("header", "row", "gap"),
    [
        ("Clicks, March\n\nPage;User ID;Timestamp", "{page};{user};{time}", timedelta(minutes=30)),
        ("User,Bob\nevent_id,userId,event_time,event", "1,{user},{time},{page}", "0.5h"),
        ("Time\tDate\tvisitor\tstatus", "{time:%H:%M}\t{time:%d.%m.%Y}\t{user}\t{page}", "30 min"),
        ("id,day,time,state", "{user},{time:%Y-%m-%d},{time:%H:%M},{page}", "30m"),
        ("id,Order Date,Time,state", "{user},{time:%d %b %Y},{time:%I:%M %p},{page}", "30m"),
        ("id,Datum,time,state", "{user},{time:%d.%m.%Y},{time:%H:%M},{page}", "30m"),
        ("id,day,month,year,time,state", "{user},{time:%d,%m,%Y,%H:%M},{page}", "30m"),
        ("session,ts,url", "{user},{unix},{page}", "30m"),
        ("session,ts,url", "{user},{unix}000,{page}", "1800s"),
        ("id,step,state", "{user},{minutes},{page}", 30),
        ("id,created_on,what", "{user},{time},{page}", "30m"),
    ],
)
def test_columns_in_any_order_under_the_usual_names(read, header, row, gap):
    lines = [header]
    for user, time, page in EVENTS:
        unix = int((time - datetime(1970, 1, 1)).total_seconds())
        lines.append(row.format(user=user, time=time, page=page, unix=unix, minutes=unix // 60))
    assert read("\n".join(lines), gap=gap) == VISITS


@pytest.mark.parametrize(
    "text",
    [
        "date,weather\n2026-01-03,c\n2026-01-01,a\n2026-01-02,b\n",
        "month,rating\nMar 2026,c\nDec 2025,a\nJan 2026,b\n",
        "quarter,regime\n2026 Q1,c\n2025 Q3,a\n2025 Q4,b\n",
        "time,state\n10:00,c\n9:15,a\n9:30,b\n",
        "time,state\n2026-01-01T12:00+09:00,a\n2026-01-01T01:00-08:00,c\n2026-01-01T05:00Z,b\n",
        "time,state\n2,c\n1,b\n1,a\n",
        "time;state\n46095,5;c\n46094,25;a\n46095;b\n",
        "State\na\nb\n\nc\n",
        "weather\na\nb\nc\n",
        "month;state\n12.2025;b\n01.2026;c\n11.2025;a\n",
        "date,state\n1012026,b\n02012026,c\n31122025,a\n",
        "date,state\n01012026,b\n01022026,c\n12312025,a\n",
        "month,year,state\n1,2026,b\n2,2026,c\n12,2025,a\n",
        "time,state\nweek 10,b\nweek 11,c\nweek 9,a\n",
        "time,state\n1 Jan 2026 12 PM,b\n1 Jan 2026 3pm,c\n1 Jan 2026 9 a.m.,a\n",
        "time,state\n2026-11-01 01:10 EST,b\n2026-11-01 01:50 EDT,a\n2026-11-01 06:30 UTC,c\n",
        "time_spent,step,state\n1,3,c\n2,2,b\n3,1,a\n",
        "time state\n2 b\n1 a\n3 c\n",
    ],
)
def test_one_long_sequence_needs_no_end(read, text):
    sequences = read(text)
    assert sequences == [["a", "b", "c"]]
    assert Chain.fit(sequences).terminal == ["c"]


@pytest.mark.parametrize(
    "text",
    [
        "a b a\nb c\nc\n",
        "a,b,a\nb,c\nc\n",
        "Walks;;\n;;\na;b;a\nb;c;\nc;;\n",
        "# walks\n\ta\tb\ta\n\n\tb\tc\n\tc\n",
        "Walks\n\na,b,a\n\nb,c\nc\n",
        "Some walks\nMade, today\n\na,b,a\nb,c\nc\n",
        "step 1,step 2,step 3\na,b,a\nb,c\nc\n",
        "Ratings\n\nfirm;2026;2025;2024\nx1;a;b;a\nx2;;c;b\nx3;;c;\n",
        "id,Dec 2025,Feb 2026,Jan 2026\n1,a,a,b\n2,b,,c\n3,c,,\n",
        "a > b > a\nb > c\nc\n",
        "a>b>a\nb>c\nc\n",
        "u1,a,b,a\nu2,b,c\nu3,c\n",
        "Ann: a b a\nBob: b c\nCy: c\n",
        "a->b->a\nb -> c\nc\n",
    ],
)
def test_one_sequence_a_line(read, text):
    assert read(text) == [["a", "b", "a"], ["b", "c"], ["c"]]


def test_states_that_sound_like_column_names(read):
    assert read("day,night,page\nnight,day\n") == [["day", "night", "page"], ["night", "day"]]
    assert read("wet day,dry day,wet day\n") == [["wet day", "dry day", "wet day"]]


def test_an_id_of_two_columns(read):
    log = "user,session,time,page\n1,1,1,a\n2,1,1,c\n1,1,2,b\n2,1,2,d\n"
    assert read(log, id="user,session") == [["a", "b"], ["c", "d"]]


def test_packed_dates_have_a_unit(read):
    assert read("date,state\n20251231,a\n20260101,b\n20260109,c\n", gap="2d") == [["a", "b"], ["c"]]


def test_ids_in_two_spellings(read):
    log = "id,time,state\nann,1,a\nAnn,2,b\nann,3,c\n"
    assert read(log, case="fold") == [["a", "b", "c"]]
    assert read(log, case="keep") == [["b"], ["a", "c"]]
    with pytest.raises(NgramError, match=r"one id.*--case"):
        read(log)


@pytest.mark.parametrize("stray", ["\t", ";", "|"])
def test_a_stray_separator_stays_in_its_state(read, stray):
    assert read(f"a,b,a,b\nb,x{stray}y,a\na,b\n")[1] == ["b", f"x{stray}y", "a"]


def test_a_very_long_line(read):
    assert read("a b " * 100_000) == read("a,b," * 100_000) == [["a", "b"] * 100_000]


def test_options_settle_what_is_ambiguous(read):
    dated = "time,state\n03/04/2026,a\n04/03/2026,b\n"
    assert (read(dated, dates="dmy"), read(dated, dates="mdy")) == ([["b", "a"]], [["a", "b"]])
    foreign = "Kunde;Nr;Seite\nx;2;b\nx;1;a\n"
    assert read(foreign, id="kunde", time="Nr", state="Seite") == [["a", "b"]]
    assert read(foreign, id="none", time="none", state="Seite") == [["b", "a"]]
    assert read("a,,b\nb,a,a\n", missing="skip") == [["a", "b"], ["b", "a", "a"]]
    assert read("a,,b\nb,a,a\n", missing="cut") == [["a"], ["b"], ["b", "a", "a"]]
    assert read("home Home home\n", case="fold") == [["home"] * 3]
    assert read("a,b\nc,d\ne,f\n", separator=",") == [["a", "b"], ["c", "d"], ["e", "f"]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time,state\n03/04/2026,a\n05/04/2026,b\n", {}, "line 2.*'03/04/2026'.*--dates dmy"),
        ("time,state\n26-03-14,a\n26-03-15,b\n", {}, "--dates dmy or --dates ymd"),
        ("time,state\n13/04/2026,a\n04/13/2026,b\n", {}, "line 3.*one way"),
        ("time,state\n2026-01-01,a\n2026-02-30,b\n", {}, "line 3 has '2026-02-30'"),
        ("time,state\n2026-01-01,a\n,b\n", {}, "line 3 has '' for a time"),
        ("time,state\n2026-01-01 10:00,a\n11:00,b\n", {}, "line 3"),
        ("time,state\n2026-01-01T10:00Z,a\n2026-01-01T11:00,b\n", {}, "time zone"),
        ("time,state\n2026-01-01,a\n2026-01-02,b\n", {"gap": "30"}, "needs a unit"),
        ("time,state\n46095.4,a\n46095.5,b\n", {"gap": "30m"}, "no known unit"),
        ("time,state\n1,a\n2,b\n", {"gap": "soon"}, "like 45s"),
        ("id,time,state\nu,1,a\n,2,b\n", {}, "line 3 has no id"),
        ("id,time,state\nu,1,a\nu,2,\n", {}, "line 3 has a blank.*--missing"),
        ("id,time,state\n1,1,a\n2,2,b\n", {}, "no two rows.*--id"),
        ("user,session,time,state\nu,s,1,a\n", {}, "'user', 'session'.*--id"),
        ("who,time,state\nu,1,a\nv,1,b\n", {}, "holds the id.*--id none"),
        ("id,time,state\nu,1,a\n", {"state": "page"}, "no column is named 'page'"),
        ("Kunde;Zeit;Seite\nx;1;a\nx;2;b\n", {}, "looks like a table"),
        ("u,2026-01-01,a\nu,2026-01-02,b\nv,2026-01-01,a\n", {}, "looks like a table"),
        (",a,b\na,0.5,0.5\nb,1,0\n", {}, "needs no fit"),
        ("first,second,third\na,b\nb,a,a\n", {}, "looks like a table"),
        ("sunny\nrainy\nsunny\n", {}, "header `state`"),
        ("well, i like dogs\ni like cats, as you do\ni do\n", {}, "--separator ' '"),
        ("home Home\n", {}, "--case"),
        ("id,day,time,state\nu,2,09:00,b\nu,1,10:00,a\n", {}, "line 2 has '2 09:00' for a time"),
        ("user,path\n1,home > cart\n2,home > exit\n", {}, "one column of a table"),
        ("\n\n", {}, "empty"),
    ],
)
def test_a_message_names_the_cause(read, text, options, message):
    with pytest.raises(NgramError, match=message):
        read(text, **options)


def test_one_visit_in_forty_ends_in_a_purchase(read):
    header, *rows = example("clicks.csv").read_text().splitlines()
    random.Random(0).shuffle(rows)
    visits = read("\n".join([header, *rows]), gap="30m")
    assert (len(visits), sum("purchase" in visit for visit in visits)) == (400, 10)
    assert Chain.fit(visits, end="exit").hit(None, "purchase") == pytest.approx(0.025)
    assert Chain.fit(visits, end=False).hit(None, "purchase") == 1
    with pytest.raises(NgramError, match=r"--end NAME.*--no-end"):
        Chain.fit(visits)


@pytest.mark.parametrize(
    "text",
    [
        "id,month,state\nu,2025.10,b\nu,2025.9,a\nu,2025.11,c\n",
        "id,date,hour,state\nu,2026-03-14,10,b\nu,2026-03-14,9,a\nu,2026-03-15,0,c\n",
        "id,date,Hour,Minute,state\nu,14.3.2026,9,30,b\nu,14.3.2026,9,5,a\nu,14.3.2026,10,0,c\n",
    ],
)
def test_a_dotted_month_and_an_hour_column_order_the_events(tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    assert read_sequences(tmp_path / "log.csv") == [["a", "b", "c"]]
