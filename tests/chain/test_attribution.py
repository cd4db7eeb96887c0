import random
import subprocess
import sys
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import pytest
from pytest import approx, raises

from ngram import NgramError
from ngram.chain import attribute, attribution
from tests.chain import exact


@pytest.fixture
def credit(tmp_path):
    def read(text, **options):
        (tmp_path / "paths.csv").write_text(text, encoding="utf-8")
        return attribute(tmp_path / "paths.csv", **options)

    return read


def column(result, name):
    return {channel: getattr(each, name) for channel, each in result.items()}


def test_it_is_there_after_a_plain_import():
    subprocess.run([sys.executable, "-c", "import ngram; ngram.chain.attribute"], check=True)


def test_by_hand():
    result = attribute(Path(__file__).with_name("tables") / "paths.csv")
    assert result.conversion_probability == 0.12
    assert list(result) == list(result.to_frame().index) == ["search", "mail", "video"]
    assert column(result, "removal_effect") == approx({"search": 1, "mail": 3 / 7, "video": 1 / 7})
    assert result.chain.hit(None, "(conversion)") == approx(0.12)
    assert result.chain.removal_effects(None, "(conversion)")["mail"] == approx(3 / 7)
    assert (result["mail"].share, result["mail"]["conversions"]) == approx((3 / 11, 18 / 11))
    assert column(result, "first_touch") == {"search": 2, "mail": 3, "video": 1}
    assert column(result, "last_touch") == {"search": 6, "mail": 0, "video": 0}
    assert result["mail"].linear == approx(3 / 2 + 1 / 3)


def exact_effects(rows, order):
    """Each channel's effect on the conversions, and on their value."""
    counts, values = defaultdict(Counter), Counter()
    for path, won, lost, value in rows:
        walk = [tuple(path[max(0, end - order) : end]) for end in range(len(path) + 1)]
        for source, target in pairwise(walk):
            counts[source][target] += won + lost
        counts[walk[-1]].update({"won": won, "lost": lost})
        values[walk[-1]] += value
    states = list(counts)

    def expected(gains, removed):
        totals = {s: counts[s].total() for s in states}
        matrix = [[Fraction(counts[s][t], totals[s]) for t in states] for s in states]
        inside = [i for i, state in enumerate(states) if removed not in state]
        return exact.totals(
            matrix, inside, lambda i: Fraction(gains[states[i]], totals[states[i]])
        )[0]

    return [
        {name: float(1 - expected(gains, name) / expected(gains, None)) for name in "abcxy"}
        for gains in ({state: counts[state]["won"] for state in states}, values)
    ]


@pytest.mark.parametrize("others", [500, 0], ids=["swept", "inverted"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_channel_is_removed_as_a_whole(credit, order, others):
    rng, rows = random.Random(order), []
    for index in range(12):  # no walk comes back to x or y once it has left them
        path = ["x"] * (index % 3) + rng.choices("abc", k=rng.randint(1, 4)) + ["y"] * (index % 2)
        won = rng.randint(0, 3)
        rows.append((path, won, rng.randint(1, 9), won * rng.randint(1, 500)))
    text = "".join(f"{' > '.join(path)},{won},{lost},{value}\n" for path, won, lost, value in rows)
    # Journeys apart from these, which never convert, make the chain large and change no effect.
    names = [(f"p{i}", f"q{i}") for i in range(others)]
    text += "".join(f"{p} > {q} > {p if i < 40 else q},0,1,0\n" for i, (p, q) in enumerate(names))
    result = credit("path,conversions,nulls,value\n" + text, order=order)
    idle = {name: 0 for pair in names for name in pair}
    on_conversions, on_value = (effects | idle for effects in exact_effects(rows, order))
    assert column(result, "removal_effect") == approx(on_conversions, rel=1e-10)
    assert column(result, "value_removal_effect") == approx(on_value, rel=1e-10)
    assert sum(column(result, "value").values()) == approx(sum(row[3] for row in rows))


def test_a_channel_keeps_the_value_that_it_alone_earned(credit):
    result = credit("path,conversions,value,nulls\nyachts,800,40000,1200\nflyers,800,40,1200\n")
    assert column(result, "value") == approx({"yachts": 40000, "flyers": 40})
    low, high = result.uncertainty(seed=1, draws=200)
    assert low["flyers"].value < 40 < high["flyers"].value < 200


def test_the_interval_of_value_widens_with_the_spread_of_the_orders(credit):
    def width(orders):
        rows = "".join(f"{name},1,{value},1\n" for name in "ab" for value in orders)
        low, high = credit("path,conversions,value,nulls\n" + rows).uncertainty(seed=1, draws=200)
        return high["a"].value - low["a"].value

    assert width([1] * 19 + [1981]) > 2 * width([100] * 20)


def test_many_channels(credit, monkeypatch):
    monkeypatch.setattr(attribution, "MAX_CHANNELS", 150)
    header = "path,conversions,nulls\n"
    once = credit(header + "".join(f"c{i} > shop,1,3\n" for i in range(400)))
    assert (once["shop"].removal_effect, once["c7"].removal_effect) == approx((1, 1 / 400))

    def ring(size):
        return credit(header + "".join(f"c{i} > c{(i + 1) % size},1,0\n" for i in range(size)))

    assert ring(150)["c7"].removal_effect == approx(2 / 150)
    with raises(NgramError, match=r"151 channels.*leave 150"):
        ring(151)


TABLES = {
    "totals": "path,total_conversions,total_conversion_value,total_null\n"
    "a > b,1,30,1\nb,1,10,0\na,0,NA,1\n",
    "semicolons and money": "Report\n\nRevenue;Non-conversions;Journey;Conversions\n"
    "€30,00;1;a->b;1\n€10,00;;b;1\n;1;a;\n",
    "lists": "path,conversions,value,nulls\n"
    '"[\'a\', \'b\']",1,30,1\n[\'b\'],1,10,0\n"[""a""]",0,0,1\n',
    "a row a journey": "user,path,converted,value\n1,a>b,yes,30\n2,a>b,no,\n3,b,yes,10\n4,a,no,\n",
    "outcomes spelled out": "path,conv,null,value\nStart > a > b > Conversion,1,0,30\n"
    "Start > a > b > Null,0,1,0\nStart > b > Conversion,1,0,10\nStart > a > Null,0,1,0\n",
    "a log": "cookie,time,channel,conversion,conversion_value\n"
    "u,2,b,1,30\nu,1,a,0,0\nu,3,a,0,0\nv,1,a,0,0\nv,2,b,0,0\nw,1,b,1,10\n",
    "whether, and how many": "path,converted,count,value\na > b,1,1,30\na > b,0,1,0\n"
    "b,1,1,10\na,0,1,0\n",
    "a log with a kind of event": "user,ts,event,conversion,value,channel\nu,1,view,0,NA,a\n"
    "u,2,conversion,1,30,b\nu,3,view,0,0,a\nv,1,view,0,0,a\nv,2,view,NA,0,b\nw,1,conversion,1,10,b\n",
    "a log with rows for the conversions": "user,time,channel,converted,revenue\nu,1,a,False,\n"
    "u,2,b,False,\nu,3,,True,30\nu,4,a,False,\nv,1,a,False,\nv,2,b,False,\n"
    "w,1,b,False,\nw,2,purchase,True,10\n",
    "a log with the outcome on every row": "user,step,channel,converted,value\n"
    "u,1,a,1,30\nu,2,b,1,30\nv,1,a,0,0\nv,2,b,0,0\nw,1,b,1,10\nx,1,a,0,0\n",
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_the_same_journeys_in_many_forms(credit, text):
    result = credit(text)
    assert list(result) == ["b", "a"] and result.conversion_probability == 0.5
    assert list(result["a"].values()) == approx([2 / 3, 0.4, 0.8, 2 / 3, 16, 1, 0, 0.5, 30, 0, 15])


def test_a_row_of_totals_is_asked_about(credit):
    text = "path,conversions,nulls\na > b,1,3\nb,2,4\n"
    with raises(NgramError, match=r"line 4 may hold totals.*totals='skip'"):
        credit(text + "Total,3,7\n")
    assert credit(text + "Total,3,7\n", totals="skip") == credit(text)
    assert "Total" in credit(text + "Total,3,7\n", totals="keep")
    assert credit(text + "sum,1,1\n")["sum"].last_touch == 1


def test_sums_of_money_are_no_counts(credit):
    log = "user,time,channel,sales\n1,1,mail,0\n1,2,web,80\n2,1,mail,0\n3,1,tv,4\n"
    with raises(NgramError, match="holds the conversions"):
        credit(log)
    result = credit(log, conversions="sales", value="sales")
    assert [sum(column(result, of).values()) for of in ("conversions", "value")] == approx([2, 84])


def test_a_channel_may_be_named_like_an_outcome(credit):
    result = credit("path,conversions,nulls\nstart > conversion > a,1,1\na > start,1,2\n")
    assert set(result) == {"start", "conversion", "a"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,nulls\na > b,1\n", "holds the conversions"),
        ("path,conversions,nulls\na > b,0,1\n", "nothing to credit"),
        ("path,conversions,nulls\na > b,-1,1\n", "line 2 holds '-1'"),
        ("path,conversions,nulls\na > b,1,#REF!\n", "line 2 holds '#REF!'"),
        ("path,conversions,rest\na > b,2,5\n", "'rest'.*nulls='none'"),
        ("path,conversions,nulls\na > > b,2,5\n", "line 2 has a blank"),
        ("path,conversions,nulls\nMail > mail,2,5\n", "case='fold'"),
        ("path;conversions;nulls\na,b;2;5\nb;1;1\n", "separator=','"),
        ("a,b\nc,d\n", "found neither"),
        ("path,users,conversion_rate\na > b,30,0.5\n", "holds the conversions"),
        ("path,users,conversion %\na > b,300,50\n", "holds the conversions"),
        ("path,users,conversion\na > b,300,50%\nb,20,10%\n", "rates or sums of money"),
        ("path,purchases,nulls\na > b,19.99,5\n", "rates or sums of money"),
        ("user,time,channel,purchases\n1,1,a,0\n1,2,b,250\n", "rates or sums of money"),
        ("path,conversions,null_rate\na > b,30,0.5\n", "'null_rate'.*nulls='none'"),
        (
            "path,conversions,nulls,avg_order_value\na > b,3,5,20\n",
            "'avg_order_value'.*value='none'",
        ),
        ("user,time,channel,conversion\n1,1,a,1\n1,2,b,#REF!\n", "line 3 holds '#REF!'"),
    ],
)
def test_refusals(credit, text, message):
    with raises(NgramError, match=message):
        credit(text)


@pytest.mark.parametrize("order", [1, 2])
def test_the_interval_of_a_lone_touch_is_that_of_a_proportion(credit, order):
    result = credit("path,conversions,value,nulls\na,40,400,360\nb,60,600,540\n", order=order)
    low, high = result.uncertainty(0.9, seed=1)
    assert list(low) == list(high) == ["b", "a"]
    # The mid-p interval for 40 of 100 runs from 0.322 to 0.482.
    for bound, share in (low["a"], 0.322), (high["a"], 0.482):
        assert [*bound.values()] == approx(
            [share * total for total in (1, 1, 100, 1, 1000)], rel=0.04
        )


def test_a_channel_that_never_converted_may_still_deserve_credit(credit):
    low, high = credit("path,conversions,nulls\na,5,20\nb,0,10\n").uncertainty(seed=1, draws=200)
    assert low["b"].share == 0 and 0.2 < high["b"].share < 0.6


@pytest.mark.parametrize("path", ["a × 2 > b", '"[""a"" × 2, ""b""]"', "['a' 'a' 'b']"])
def test_a_repeat_is_so_many_touches(credit, path):
    result = credit(f"path,conversions,nulls\n{path},3,1\na,1,1\n")
    assert column(result, "linear") == approx({"a": 3, "b": 1})


def test_naming_the_column_says_that_it_counts(credit):
    log = "user,time,channel,orders\n1,1,a,0\n1,2,b,3\n2,1,a,0\n"
    assert sum(column(credit(log, conversions="orders"), "conversions").values()) == approx(3)
    assert credit("path,conv,nulls\na > b,0.5,1\n", conversions="conv")["b"].last_touch == 0.5


def test_value_that_no_conversion_earned_is_credited_to_nobody(credit, caplog):
    result = credit("path,conversions,value,nulls\nmail,0,50,4\nsearch,2,10,1\n")
    assert column(result, "value") == column(result, "linear_value") == {"mail": 0, "search": 10}
    assert "a value of 50" in caplog.text
