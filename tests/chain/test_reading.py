"""Matrices and edge lists, as people save them."""

import pytest

from ngram import NgramError
from ngram.chain import Chain
from tests.chain.exact import assert_close

MATRICES = {
    "plain": "from,up,down\nup,0.75,0.25\ndown,1,0\n",
    "no corner": ",up,down\nup,.75,.25\ndown,1.0,0.0",
    "as R writes it": '"up" "down"\n"up" 0.75 0.25\n"down" 1 0\n',
    "semicolons": "\ufeff;up;down\r\nup;0,75;0,25\r\ndown;1,000;0\r\n",
    "quoted decimal commas": ',up,down\nup,"0,75","0,25"\ndown,1,0\n',
    "tabs and percent": "\tup\tdown\nup\t75%\t25 %\ndown\t100%\t-\n",
    "fractions and blanks": ",up,down\n\nup,3/4,¼\n,,\ndown,1,\n",
    "short rows": ",up,down\nup,3/4,1/4\ndown,1\n",
    "title": "A, b\nSource: me, too\n\n;up;down\nup;0,75;0,25\ndown;1;0\nSee over\n",
    "other column order": "state,down,up\nup,0.25,0.75\ndown,0,1\n",
    "labels last": "down,up,from\n0.25,0.75,up\n0,1,down\n",
    "other case": "FROM,UP ,DOWN\nup, 7.5E-01, 2.5e-1\ndown,1,0\n",
    "margins": ",up,down,Total,note\nup,0.75,0.25,1,ok\ndown,1,0,1,\nTotal,1.75,0.25,2,\n",
    "indented": "sep=;\n;;up;down;\n;up;0.75;0.25;\n;down;1;0;\n",
    "markdown": "```\n| | up | down |\n|--|--|--|\n| up | 0.75 | 0.25 |\n| down | 1 | 0 |\n```\n",
    "names above only": "up,down\n0.75,0.25\n1,0\n",
    "edges": "from,to,probability\nup,up,0.75\nup,down,0.25\ndown,up,1\n",
    "edges with no header": "up,up,0.75\nup,down,0.25\ndown,up,1\n",
    "edges with an unknown header": "von;nach;Anzahl\nup;up;3\nup;down;1\ndown;up;8\n",
    "edges in other columns": "N,Next State,Current State\n3,up,up\n1,down,up\n8,up,down\n",
    "repeats": 'from,to,count\nup,up,"1,000"\nup,down,400\ndown,up,1\nup,up,200\nSum,,1601\n',
    "grouped counts": "from;to;count\nup;up;3.000.000\nup;down;1 000 000\ndown;up;1.200\n",
    "a row a step": "source,target\nup,up\nup,up\nup,down\ndown,up\nup,up\n",
}


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        path = tmp_path / "chain.csv"
        path.write_bytes(text.encode(saved_as))
        return Chain.read(path, **options)

    return read


@pytest.mark.parametrize("text", MATRICES.values(), ids=MATRICES)
def test_one_chain_in_many_spellings(read, text):
    chain = read(text)
    assert chain.states == ("up", "down")
    assert_close(chain.matrix.toarray(), [[0.75, 0.25], [1, 0]])


def test_a_spreadsheets_unicode_text(read):
    assert read("\tété\thiver\nété\t0\t1\nhiver\t1\t0\n", "utf-16").states == ("été", "hiver")


@pytest.mark.parametrize(
    "text",
    [
        ",0,1\n0,0.75,0.25\n1,1,0\n",
        "0,1\n0.75,0.25\n1,0\n",
        "0.75 0.25\n1 0\n",
        "0,0,3\n0,1,1\n1,0,5\n",
        "0,0,3\n0,1,1\n1,0,5\n1,0,5\n",
        "from,to,p\n0,0,0.75\n0,1,0.25\n1,0,1\n",
    ],
)
def test_numbered_states(read, text):
    chain = read(text)
    assert chain.states == ("0", "1")
    assert_close(chain.matrix.toarray(), [[0.75, 0.25], [1, 0]])


def test_states_named_like_the_columns_of_an_edge_list(read):
    assert read(",start,end\nstart,0.5,0.5\nend,0,1\n").absorbing == ["end"]


def test_states_that_differ_only_in_case(read):
    assert read(",AA,Aa,aa\nAA,1,0,0\nAa,1/4,1/2,1/4\naa,0,0,1\n").absorbing == ["AA", "aa"]


def test_options_settle_what_is_ambiguous(read):
    assert read(",a,b\na,3,1\nb,2,2\n", counts=True).transition("a", "b") == 0.25
    grouped = "from;to;count\na;a;1.200\na;b;300\n"
    assert read(grouped, decimal=",").transition("a", "b") == 0.2
    assert read(grouped, decimal=".").transition("a", "b") == pytest.approx(300 / 301.2)
    cased = "from,to,count\nhome,cart,1\ncart,Home,1\n"
    assert read(cased, case="fold").states == ("home", "cart")
    assert read(cased, case="keep").terminal == ["Home"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("from,to,count\n", "no rows below the header"),
        (",a,b\na,0.5,n/a\nb,1,0\n", "line 2, column 'b', holds 'n/a'"),
        (",a,b\na,1/0,0\nb,1,0\n", "'1/0'"),
        (",a,b\na,0.5,0.4\nb,1,0\n", r"chain.csv: row 'a' sums to 0\.9"),
        (",a,b\na,1,0\nb,,\n", "row 'b' sums to 0"),
        (",a,b\na,75,25\nb,100,0\n", "percent"),
        (",a,b\na,0.995,0.005\n", "'b' has a column but no row"),
        (",a,b\na,1,0\nb,0,1\nc,0,1\n", "line 4 is a row for 'c'"),
        (",a,b\na,1,0\nb,0,1\na,0,1\n", "line 4 is a second row for 'a'"),
        (",a,b,a\na,1,0,0\nb,0,1,0\n", "named 'a'"),
        (",a,b\na,0,5,0,5\nb,1,0\n", "line 2 has a number in a column with no name"),
        ("from,to,count\na,b,1,200\n", "line 2 has more cells"),
        ("from,to,probability\na,a,75\na,b,25\n", "percent"),
        ("from,to,count\na,,1\nb,a,1\n", "line 2 lacks"),
        ("from,to,count\na,b,\nb,a,1\n", "line 2 holds ''"),
        ("from;to;count\na;b;1.200\n", r"1\.2 or 1200.*--decimal"),
        ("from,to,count\nhome,cart,1\ncart,Home,1\n", "--case fold"),
        ('from,to,count\na,"b,1\nb,a,1\n', "line 2 is not CSV"),
        ("id,time,state\n1,1,2\n1,2,3\n", "chain fit"),
    ],
)
def test_a_message_names_the_cause(read, text, message):
    with pytest.raises(NgramError, match=message):
        read(text)
