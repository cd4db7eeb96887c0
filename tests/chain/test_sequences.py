"""Event logs and lines of states, as people save them."""

import random
from datetime import datetime, timedelta

import pandas as pd
import pytest
from pytest import raises

from ngram import NgramError, example
from ngram.chain import Chain, read_groups, read_sequences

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
        "time_spent,step,state\n1,3,c\n2,2,b\n3,1,a\n",
        "time state\n2 b\n1 a\n3 c\n",
        "id,date,hit_number,state\n1,2026-01-01,3,c\n1,2026-01-01,1,a\n1,2026-01-01,2,b\n",
        "# time state\n2 b\n1 a\n3 c\n",
        "# state,time\nb,2\na,1\nc,3\n",
        "year,week,state\n2026,1,c\n2025,51,a\n2025,52,b\n",
        "year,quarter,state\n2026,Q1,c\n2025,Q3,a\n2025,Q4,b\n",
        "date,time,state\n2026-01-02,800,c\n2026-01-01,1700,b\n2026-01-01,930,a\n",
        "day,ts,state\n1,1767225600,c\n30,1767052800,a\n31,1767139200,b\n",
        "date,month,state\n2026-01-01,1,c\n2025-12-30,12,a\n2025-12-31,12,b\n",
        "timestamp,seq,state\n2026-01-01 10:00,2,b\n2026-01-01 10:00,1,a\n2026-01-01 10:05,1,c\n",
        "week,state\n2026-W01,c\n2025-W51,a\n2025-W52,b\n",
        "time,state\n20260101T1000,b\n20260101T0900,a\n20260101T1100,c\n",
        "id,date,event_sequence,state\n1,2026-01-01,3,c\n1,2026-01-01,1,a\n1,2026-01-01,2,b\n",
        "time,state\n14/01/2026 0:20,c\n14/01/2026,a\n14/01/2026 0:10:30,b\n",
        "fiscal_year,state\n2026,c\n2024,a\n2025,b\n",
        "month,state\n202601,c\n202511,a\n202512,b\n",
        "time,state\n2026-01-01 09:00 CST,b\n2026-01-01 08:00 CST,a\n2026-01-01 10:00 CST,c\n",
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
        "# walks,of,today\na,b,a\nb,c\nc\n",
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


def test_a_state_may_be_named_like_its_column(read):
    assert read("user,time,page\nu,2,page\nu,1,home\n") == [["home", "page"]]


def test_an_id_of_two_columns(read):
    log = "user,session,time,page\n1,1,1,a\n2,1,1,c\n1,1,2,b\n2,1,2,d\n"
    assert read(log, id="user,session") == [["a", "b"], ["c", "d"]]


def test_packed_dates_have_a_unit(read):
    assert read("date,state\n20251231,a\n20260101,b\n20260109,c\n", gap="2d") == [["a", "b"], ["c"]]


def test_ids_in_two_spellings(read):
    log = "id,time,state\nann,1,a\nAnn,2,b\nann,3,c\n"
    assert read(log, case="fold") == [["a", "b", "c"]]
    assert read(log, case="keep") == [["b"], ["a", "c"]]
    with pytest.raises(NgramError, match=r"one id.*case="):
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
        ("time,state\n03/04/2026,a\n05/04/2026,b\n", {}, "line 2.*'03/04/2026'.*dates='dmy'"),
        ("time,state\n26-03-14,a\n26-03-15,b\n", {}, "dates='dmy' or dates='ymd'"),
        ("time,state\n13/04/2026,a\n04/13/2026,b\n", {}, "line 3.*one way"),
        ("time,state\n2026-01-01,a\n2026-02-30,b\n", {}, "line 3 has '2026-02-30'"),
        ("time,state\n2026-01-01,a\n,b\n", {}, "line 3 has '' for a time"),
        ("time,state\n2026-01-01 10:00,a\n11:00,b\n", {}, "line 3"),
        ("time,state\n2026-01-01T10:00Z,a\n2026-01-01T11:00,b\n", {}, "time zone"),
        ("time,state\n2026-01-01,a\n2026-01-02,b\n", {"gap": "30"}, "needs a unit"),
        ("time,state\n46095.4,a\n46095.5,b\n", {"gap": "30m"}, "no known unit"),
        ("time,state\n1,a\n2,b\n", {"gap": "soon"}, "like 45s"),
        ("id,time,state\nu,1,a\n,2,b\n", {}, "line 3 has no id"),
        ("id,time,state\nu,1,a\nu,2,\n", {}, "line 3 has a blank.*missing="),
        ("id,time,state\n1,1,a\n2,2,b\n", {}, "no two rows.*id="),
        ("user,session,time,state\nu,s,1,a\n", {}, "'user', 'session'.*with id"),
        ("who,time,state\nu,1,a\nv,1,b\n", {}, "holds the id.*id='none'"),
        ("id,time,state\nu,1,a\n", {"state": "page"}, "no column is named 'page'"),
        ("Kunde;Zeit;Seite\nx;1;a\nx;2;b\n", {}, "looks like a table"),
        ("u,2026-01-01,a\nu,2026-01-02,b\nv,2026-01-01,a\n", {}, "looks like a table"),
        (",a,b\na,0.5,0.5\nb,1,0\n", {}, "needs no fit"),
        ("first,second,third\na,b\nb,a,a\n", {}, "looks like a table"),
        ("sunny\nrainy\nsunny\n", {}, "header `state`"),
        ("well, i like dogs\ni like cats, as you do\ni do\n", {}, "separator=' '"),
        ("home Home\n", {}, "case="),
        ("day,time,state\nMon,9,a\nMon,17,b\nTue,8,c\n", {}, "line 2 has 'Mon' for a time"),
        ("day,time,state\n1,9,a\n1,17,b\n2,8,c\n", {"gap": 5}, "one column of times"),
        ("time,state\n2350,a\n2358,b\n0010,c\n0040,d\n", {}, "start again"),
        ("month,state\n" + "".join(f"{m % 12 + 1},a\n" for m in range(6, 18)), {}, "start again"),
        ("order_no,time,status\n7,1,a\n8,2,a\n7,3,b\n", {}, "holds the id"),
        ("order,time,status\n7,1,a\n8,2,a\n7,3,b\n", {}, "holds the id"),
        ("home - cart - buy\nhome - exit\n", {}, "separator='-'"),
        ("ACGTACGT\n", {}, "FASTA"),
        ("step,state\n1,a\n2,b\n3,c\n1,a\n2,c\n", {}, "start again"),
        ("time,state\n09:00,a\n13:00,b\n17:00,c\n09:05,a\n16:00,b\n", {}, "start again"),
        ("month,state\n1,c\n12,b\n2,d\n11,a\n", {}, "start again"),
        (
            "season,week,state\n2023,16,a\n2023,17,b\n2024,1,c\n2024,2,d\n",
            {"id": "none"},
            "start again",
        ),
        (
            "time,state\n2026-10-25 02:20,a\n2026-10-25 02:50,b\n2026-10-25 02:10,c\n",
            {},
            "start again",
        ),
        ("time,state\n23:50,a\n00:10,b\n", {}, "start again"),
        ("year,state\n2001,a\n2002,b\n2003,a\n2015,b\n", {}, "spans 12 .*gap='4'"),
        ("id,time,state\nNA,1,a\nNA,2,b\n", {}, "line 2 has no id.*missing='keep'"),
        ("a b a\n# a b\nb a\n", {}, "line 2 may be a comment"),
        (">x\nACNNGT\n", {}, "unknown letters"),
        ("time,event\n" + "".join(f"{i},e{i}\n" for i in range(30)), {}, "occurs only once"),
        (
            "time,state\n03/04/2026,Home\n04/05/2026,NA\n05/06/2026,home\n",
            {},
            "dates='dmy'.*missing='cut'.*case='fold'",
        ),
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
    with pytest.raises(NgramError, match=r"end='exit'.*end=False"):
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


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("time,state\n10:00,c\n9:15,a\n9:30,b\n", {"time": "time"}),
        ("day,state\n2,b\n1,a\n3,c\n", {"time": "day"}),
        ("day,time,state\n2,09:00,c\n1,10:00,a\n1,11:00,b\n", {"time": "day,time"}),
        (
            "time,state\n2026-11-01 01:10 EST,b\n2026-11-01 01:50 EDT,a\n2026-11-01 06:30 UTC,c\n",
            {"zones": "EST=-5,EDT=-4"},
        ),
        (
            "time,state\n2026-01-01 09:00 NST,b\n2026-01-01 12:20 UTC,a\n2026-01-01 12:40 UTC,c\n",
            {"zones": "NST=-3:30"},
        ),
        (
            "time,state\n2.1.26 9h05,c\n1.1.26 9h30,a\n1.1.26 10h00,b\n",
            {"time_format": "%d.%m.%y %Hh%M"},
        ),
        ("time,state\n26 KW 10,c\n26 KW 8,a\n26 KW 9,b\n", {"time_format": "%y KW %W"}),
        ("id,time,due_month,state\nu,1,9,a\nu,2,3,b\nu,3,5,c\n", {"time": "time"}),
        ("id,time,checkout_step,app\nu,1,7,a\nu,2,3,b\nu,3,5,c\n", {"state": "app"}),
        ("page,user,time\na,u,1\n# a note\nb,u,2\nc,u,3\n", {"comment": "#"}),
        ("user,time,state,page\nu,1,Ohio,a\nu,2,Ohio,b\nu,3,Ohio,c\n", {"state": "page"}),
        ("user,time,page_type,title\nu,1,x,a\nu,2,y,b\nu,3,x,c\n", {"state": "title"}),
    ],
)
def test_one_option_answers_the_question(read, text, options):
    with raises(NgramError, match=next(iter(options))):
        read(text)
    assert read(text, **options) == [["a", "b", "c"]]


@pytest.mark.parametrize(
    "time",
    [
        "130000000000000000{}",
        "7000000000000000000000{}",
        "1700000000.00000000{}",
        "2026-01-01 10:00:00.00000000{}",
        "2026-01-01T10:00:00.00000000{}+01:00",
        "14/01/2026 10:00:00.00000000{}",
        "0999-01-0{}",
    ],
)
def test_times_keep_their_full_precision(read, time):
    rows = (f"u,{time.format(digit)},{state}\n" for digit, state in zip("312", "cab", strict=True))
    assert read("user,time,page\n" + "".join(rows)) == [["a", "b", "c"]]


def test_a_gap_between_long_numbers(read):
    rows = (f"{9 * 10**18 + n},{state}\n" for n, state in zip((1, 2, 4), "abc", strict=True))
    assert read("seq,state\n" + "".join(rows), gap=1) == [["a", "b"], ["c"]]


def test_a_row_that_begins_with_a_hash_is_data(read):
    assert read("page,user,time\na,u,1\n# of seats,u,2\nb,u,3\n") == [["a", "# of seats", "b"]]
    assert read("a b\n# a\n", comment="none") == [["a", "b"], ["#", "a"]]


def test_the_columns_of_process_mining(read):
    header = "case:category,case:concept:name,org:resource,concept:name,time:timestamp\n"
    rows = "x,1,Ann,a,2026-01-01T09:00\ny,2,Bo,a,2026-01-01T09:30\nx,1,Bo,b,2026-01-01T10:00\n"
    assert read(header + rows) == [["a", "b"], ["a"]]
    with raises(NgramError, match="XML"):
        read('<log xes.version="1.0">\n<trace>\n</trace>\n</log>\n')
    assert read("<s> a </s>\n<s> b </s>\n") == [["<s>", "a", "</s>"], ["<s>", "b", "</s>"]]


def test_measurements_are_no_ids(read):
    days = "2026-03-01,{},a\n2026-03-02,{},b\n2026-03-03,{},c\n"
    for numbers in (1.5, 0, 1.5), (80, 71, 80), ("Oslo",) * 3:
        assert read("date,more,weather\n" + days.format(*numbers)) == [["a", "b", "c"]]
    with raises(NgramError, match="holds the id"):
        read("date,more,weather\n" + days.format("Oslo", "Rome", "Oslo"))


def test_a_cell_that_is_a_whole_sequence(read):
    games = ["HTTHH", "TTHTH", "HHHTT", "THTHT", "HTHHT"]
    text = "game,tosses\n" + "".join(f"{n},{game}\n" for n, game in enumerate(games))
    with raises(NgramError, match="separator=''"):
        read(text, state="tosses", id="none", time="none")
    assert read(text, state="tosses", id="game", separator="") == list(map(list, games))
    assert read(text, state="tosses", id="none", time="none", separator="none") == [games]


def in_force(changes, ticks):
    return [[state for time, state in changes if time <= tick][-1] for tick in ticks]


@pytest.mark.parametrize(
    ("every", "offset"),
    [
        ("1y", {"years": 1}),
        ("2q", {"months": 6}),
        ("1mo", {"months": 1}),
        ("45d", {"days": 45}),
        (timedelta(hours=900), {"hours": 900}),
    ],
)
def test_the_state_in_force_at_each_period(read, every, offset):
    rng, rows, expected = random.Random(1), [], []
    for firm in range(9):
        start = pd.Timestamp(2015, rng.randint(1, 12), rng.randint(1, 27))
        days = [0, *sorted(rng.sample([*range(1, 2000), 365, 366, 45, 90], 6))]
        changes = [(start + timedelta(day), rng.choice("ABC")) for day in dict.fromkeys(days)]
        rows += [f"{firm},{time:%Y-%m-%d},{state}\n" for time, state in changes]
        ticks = (start + pd.DateOffset(**{u: n * k for u, n in offset.items()}) for k in range(99))
        expected.append(in_force(changes, [tick for tick in ticks if tick <= changes[-1][0]]))
    rng.shuffle(rows)
    assert read("id,date,rating\n" + "".join(rows), every=every) == expected


def test_periods_at_the_edges(read):
    ends = "date,state\n2026-04-30,a\n2026-05-31,b\n2026-07-31,a\n"
    assert read(ends, every="1mo") == [["a", "b", "b", "a"]]
    # A default between two year ends is in force at the next. Another rating might not be.
    log = "id,date,rating\nx,2020-12-31,A\nx,2022-05-02,D\ny,2020-12-31,B\ny,2022-05-02,A\n"
    assert read(log, every="1y") == [["A", "A", "D"], ["B", "B"]]
    holes = "t,state\n0,a\n0.2,NA\n0.4,b\n0.6,a\n"
    assert read(holes, every=0.1, missing="cut") == [list("aa"), list("bba")]
    assert read(holes, every=0.1, missing="skip") == [list("aaaabba")]
    for every, message in ("1M", "1mo"), ("0d", "lengthen"), ("1ms", "lengthen"), (3, "a unit"):
        with raises(NgramError, match=message):
            read(ends, every=every)


def test_reading_says_what_a_step_is(read, caplog):
    caplog.set_level("INFO")
    read("date,state\n2026-01-01,a\n2026-01-02,b\n2026-01-03,a\n")
    read("date,state\n2026-01-01,a\n2026-01-02,b\n2029-01-03,a\n")
    regular, irregular = (text for text in caplog.messages if text.startswith("A step"))
    assert "A step is 1d" in regular and "one event" in irregular and "every" in irregular


def test_weights_survive_copying(read):
    text = "path,n\nA > B,3\nA > C,1\n"
    weighted = read(text, weight="n")
    assert Chain.fit(weighted).transition("A", "B") == 0.75
    assert Chain.fit([[x.lower() for x in s] for s in weighted]).transition("a", "b") == 0.75
    shares = read(text.replace("3", "0.25"), weight="n")
    assert Chain.fit(shares).transition("A", "B") == 0.2
    with raises(NgramError, match="whole weights"):
        list(shares)


@pytest.mark.parametrize("seed", range(8))
def test_any_cells_come_back_with_their_lines(read, seed):
    rng, mark = random.Random(seed), ",;"[seed % 2]
    states = [
        "".join(["s", *rng.choices(f'ab{mark}" \n', k=rng.randint(0, 4)), "e"]) for _ in range(9)
    ]
    walk, text = rng.choices(states, k=1200), f"t{mark}state{mark}note\n"
    for time, state in enumerate(walk):
        is_bare = not set(state) & {mark, "\n"} and seed > 3
        cell = state if is_bare else '"' + state.replace('"', '""') + '"'
        text += f"{time}{mark}{cell}" + rng.choice(["\n", f"{mark}x\n", f"{mark * 2}\n\n"])
    assert read(text, id="none") == [walk]
    with raises(NgramError, match=f"line {text.count(chr(10)) + 1} has 'NA'"):
        read(f"{text}1200{mark}NA\n", id="none")
    with raises(NgramError, match=f"line {text.count(chr(10)) + 1:,} is not CSV"):
        read(f'{text}1200{mark}"a\n1201{mark}b\n', id="none")


def test_quotes_in_tsv(read):
    assert read('t\tstate\n1\t"a b"\n2\t5" nail\n') == [["a b", '5" nail']]
    assert read('t\tstate\n1\t"a\n2\tb" c\n') == [['"a', 'b" c']]


def test_a_tiny_gap(read):
    assert read("t,state\n1,a\n1.000001,b\n2,c\n", gap=1e-5) == [["a", "b"], ["c"]]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize(("every", "frequency"), [("1d", "D"), ("1mo", "MS"), ("1h", "h")])
def test_periods_keep_time_when_the_clocks_change(read, zone, every, frequency):
    times = pd.date_range("2024-01-01", "2024-12-31", freq=frequency, tz=zone)
    states = random.Random(0).choices("abc", k=len(times))
    frame = pd.DataFrame({"time": times, "state": states})
    assert read_sequences(frame, every=every) == [states]
    for spelling in "%Y-%m-%dT%H:%M:%S%z", "%d %b %Y %I:%M %p %z":
        assert read(frame.to_csv(index=False, date_format=spelling), every=every) == [states]


def test_groups_follow_the_local_calendar():
    times = pd.date_range("2024-01-01", periods=3, freq="MS", tz="Asia/Tokyo")
    groups = read_groups(pd.DataFrame({"time": times, "state": list("abc")}), by="month")
    assert dict(groups) == {"01": [["a", "b"]], "02": [["b", "c"]], "03": [["c"]]}


def test_mixed_zones_keep_their_true_order(read):
    rows = "2026-01-01T00:00Z,a\n2026-01-01T20:00+09:00,c\n2026-01-01T12:00Z,b\n2026-01-03T00:00Z,c"
    assert read("time,state\n" + rows, every="1d") == [["a", "b", "c"]]


@pytest.mark.parametrize(("name", "every"), [("year", "2y"), ("day", "2d"), ("study_week", "2w")])
def test_a_period_in_the_unit_that_the_column_is_named_for(read, name, every):
    text = f"id,{name},state\nx,1,a\nx,4,b\nx,7,a\n"
    assert read(text, every=every) == [["a", "a", "b", "a"]]
    with raises(NgramError, match="no known unit"):
        read(text, every="1h")


def test_a_usual_name_on_a_column_that_never_changes(read):
    text = "user,time,state,funnel\nu,1,Ohio,a\nu,2,Ohio,b\nv,1,Iowa,a\nv,2,Iowa,c\n"
    with raises(NgramError, match="'state' never changes"):
        read(text)
    assert read(text, state="funnel") == [["a", "b"], ["a", "c"]]
    assert read(text, state="state") == [["Ohio", "Ohio"], ["Iowa", "Iowa"]]


def test_the_header_of_a_joined_file_is_no_event(read):
    header = "user_id,time,page\n"
    text = f'{header}u,1,a\n\ufeff{header}u,2,b\n"user_id","time", page \nu,3,c\nuser_id,4,d\n'
    assert read(text) == [["a", "b", "c"], ["d"]]
