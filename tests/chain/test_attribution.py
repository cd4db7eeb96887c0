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
    assert result["mail"][1:3] == approx((3 / 11, 18 / 11))
    assert column(result, "first_touch") == {"search": 2, "mail": 3, "video": 1}
    assert column(result, "last_touch") == {"search": 6, "mail": 0, "video": 0}
    assert result["mail"].linear == approx(3 / 2 + 1 / 3)


def exact_effects(rows, order):
    counts = defaultdict(Counter)
    for path, won, lost in rows:
        walk = [tuple(path[max(0, end - order) : end]) for end in range(len(path) + 1)]
        for source, target in pairwise(walk):
            counts[source][target] += won + lost
        counts[walk[-1]].update({"won": won, "lost": lost})
    states = [*counts, "won", "lost"]

    def chance(removed):
        kept = {s: counts[s] for s in states[:-2] if removed not in s}
        matrix = [
            [Fraction(kept[s][t], kept[s].total()) if s in kept else 0 for t in states]
            for s in states
        ]
        return exact.hits(matrix, [len(states) - 2])[0]

    return {name: float(1 - chance(name) / chance(None)) for name in "abc"}


@pytest.mark.parametrize("dense", [0, 100], ids=["swept", "inverted"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_channel_is_removed_as_a_whole(credit, monkeypatch, order, dense):
    monkeypatch.setattr(attribution, "_SMALL", dense)
    monkeypatch.setattr(attribution, "_DENSE_TERM", 1e9)
    monkeypatch.setattr(attribution, "_BLOCK", 2)
    rng = random.Random(order)
    rows = [
        (rng.choices("abc", k=rng.randint(1, 5)), rng.randint(0, 3), rng.randint(1, 9))
        for _ in range(12)
    ]
    text = "".join(f"{' > '.join(path)},{won},{lost}\n" for path, won, lost in rows)
    result = credit("path,conversions,nulls\n" + text, order=order)
    assert column(result, "removal_effect") == approx(exact_effects(rows, order), rel=1e-10)


TABLES = {
    "totals": "path,total_conversions,total_conversion_value,total_null\n"
    "a > b,1,30,1\nb,1,10,0\na,0,NA,1\nTotal,2,40,2\n",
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
    assert result["a"] == approx((2 / 3, 0.4, 0.8, 16, 1, 0, 0.5, 30, 0, 15))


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
    ],
)
def test_refusals(credit, text, message):
    with raises(NgramError, match=message):
        credit(text)


@pytest.mark.parametrize("order", [1, 2])
def test_the_interval_of_a_lone_touch_is_that_of_a_proportion(credit, order):
    result = credit("path,conversions,value,nulls\na,40,100,360\nb,60,900,540\n", order=order)
    low, high = result.uncertainty(0.9, seed=1)
    assert list(low) == list(high) == ["b", "a"]
    # The mid-p interval for 40 of 100 runs from 0.322 to 0.482.
    for bound, share in (low["a"], 0.322), (high["a"], 0.482):
        assert bound == approx((share, share, 100 * share, 1000 * share), rel=0.04)


def test_a_channel_that_never_converted_may_still_deserve_credit(credit):
    low, high = credit("path,conversions,nulls\na,5,20\nb,0,10\n").uncertainty(seed=1, draws=200)
    assert low["b"].share == 0 and 0.2 < high["b"].share < 0.6


@pytest.mark.parametrize("path", ["a × 2 > b", '"[""a"" × 2, ""b""]"', "['a' 'a' 'b']"])
def test_a_repeat_is_so_many_touches(credit, path):
    result = credit(f"path,conversions,nulls\n{path},3,1\na,1,1\n")
    assert column(result, "linear") == approx({"a": 3, "b": 1})
