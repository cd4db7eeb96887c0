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
    "Excel names the separator": "sep=§\n§up§down\nup§0.75§0.25\ndown§1§0\n",
    "indented": "sep=;\n;;up;down;\n;up;0.75;0.25;\n;down;1;0;\n",
    "markdown": "```\n| | up | down |\n|--|--|--|\n| up | 0.75 | 0.25 |\n| down | 1 | 0 |\n```\n",
    "names above only": "up,down\n0.75,0.25\n1,0\n",
    "edges": "from,to,probability\nup,up,0.75\nup,down,0.25\ndown,up,1\n",
    "edges with no header": "up,up,0.75\nup,down,0.25\ndown,up,1\n",
    "bare percentages": ",up,down\nup,75,25\ndown,100,0\n",
    "edges in bare percent": "from,to,probability\nup,up,75\nup,down,25\ndown,up,100\n",
    "a header after #": "# Made today\n# to,from,n\nup,up,3\ndown,up,1\nup,down,8\n",
    "a header after #, between spaces": "# to from n\nup up 3\ndown up 1\nup down 8\n",
    "a matrix's header after #": "# from,down,up\nup,0.25,0.75\ndown,0,1\n",
    "a comment above the header": "# a, b, c\nfrom,to,n\nup,up,3\nup,down,1\ndown,up,8\n",
    "transposed, as its corner says": "to\\from,up,down\nup,0.75,1\ndown,0.25,0\n",
    "a corner that the sums overrule": "To/From,up,down\nup,0.75,0.25\ndown,1,0\n",
    "R's row numbers": '"","up","down"\n"1",0.75,0.25\n"2",1,0\n',
    "R's column numbers": '"","V1","V2"\n"up",0.75,0.25\n"down",1,0\n',
    "R's edges": '"from" "to" "n"\n"1" "up" "up" 3\n"2" "up" "down" 1\n"3" "down" "up" 8\n',
    "pandas' edges": ",from,to,n\n0,up,up,3\n1,up,down,1\n2,down,up,8\n",
    "JSON rows": '[["up", "down"], [0.75, 0.25], [1, 0]]',
    "JSON records": '[{"from": "up", "to": "up", "n": 3}, {"to": "down", "from": "up", "n": 1},'
    '{"from": "down", "to": "up", "n": 8}]',
    "steps with ids and times": "user_id,day,from,to\n5,1,up,up\n7,1,up,up\n7,2,up,down\n"
    "7,3,down,up\n9,1,up,up\n",
    "edges in other columns": "N,Next State,Current State\n3,up,up\n1,down,up\n8,up,down\n",
    "names at the side only": "up,0.75,0.25\ndown,1,0\n",
    "names at the side, under a title": "Moves\nup,0.75,0.25\ndown,1,0\n",
    "only the target named": "next_page,page,n\nup,up,3\ndown,up,1\nup,down,8\n",
    "only the source named": "page,referrer,views\nup,up,3\ndown,up,1\nup,down,8\n",
    "a title with such words": "From the log, by state\nfrom,to,n\nup,up,3\nup,down,1\ndown,up,8\n",
    "new and old": "new_state,old_state,n\nup,up,3\ndown,up,1\nup,down,8\n",
    "prev and curr": "prev,curr,type,n\nup,up,link,3\nup,down,link,1\ndown,up,link,8\n",
    "previous and current": "current,previous,n\nup,up,3\ndown,up,1\nup,down,8\n",
    "percent in the header": "from,to,probability (%)\nup,up,75\nup,down,25\ndown,up,100\n",
    "fractions under percent": "from,to,percent\nup,up,0.75\nup,down,0.25\ndown,up,1\n",
    "repeats": 'from,to,count\nup,up,"1,000"\nup,down,400\ndown,up,1\nup,up,200\n',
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
        "[[0.75, 0.25], [1, 0]]",
        "# My matrix\n0.75 0.25\n1 0\n",
        "# My matrix, made today\n0.75,0.25\n1,0\n",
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
    assert read("start,next,3\nstart,end,1\nnext,end,1\n").transition("start", "next") == 0.75
    assert read("new,active,lost\n0,1,0\n0,0.5,0.5\n0,0,1\n").absorbing == ["lost"]
    assert read("start,mid,end\n0,1,0\n0,0,1\n0,0,1\n").absorbing == ["end"]
    assert read(",all,none\nall,5,5\nnone,3,3\n", counts=True).states == ("all", "none")


def test_counts_do_not_turn_edges_into_a_matrix(read):
    assert read("1,2,5\n1,1,15\n2,1,1\n2,2,3\n", counts=True).transition("1", "2") == 0.25
    assert read("5,3,2\n1,8,1\n2,2,6\n", counts=True).transition("0", "1") == 0.3
    with pytest.raises(NgramError, match="matrix of counts or a list of edges"):
        read("1,2,5\n1,1,5\n2,1,1\n", counts=True)


def test_a_matrix_as_r_prints_it(read):
    assert read("     [,1] [,2]\n[1,]  0.8  0.2\n[2,] 0.35 0.65\n").transition("2", "1") == 0.35


def test_a_column_of_years_is_no_absorbing_state(read):
    assert read(",a,b,year\na,5,5,2020\nb,1,1,2020\n", counts=True).states == ("a", "b")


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
        ("from,to,count\na,b,2\nb,a,1\nSum,,3\n", "line 4 lacks.*missing='skip'"),
        ("from,to,p_value\na,b,1\nb,a,1\n", "columns='from,to,p_value'"),
        ("from,to,count\na,b,2\n# a note\nb,a,1\n", "line 3 may be a comment.*comment='#'"),
        ("from,to,count\n", "no rows below the header"),
        (",a,b\na,0.5,n/a\nb,1,0\n", "line 2 holds 'n/a'"),
        (",a,b\na,1/0,0\nb,1,0\n", "'1/0'"),
        (",a,b\na,0.5,0.4\nb,1,0\n", r"chain.csv: row 'a' sums to 0\.9"),
        (",a,b\na,1,0\nb,,\n", "row 'b' sums to 0"),
        (",a,b\na,75,25\nb,90,0\n", "row 'b' sums to 90, where others sum to 100"),
        (",a,Bee\na,0.9,0.1\nBe,0,1\n", "line 3 is a row for 'Be'"),
        (",a,b\na,1,0\nb,0,1\nc,0,1\n", "line 4 is a row for 'c'"),
        (",a,b\na,1,0\nb,0,1\na,0,1\n", "line 4 is a second row for 'a'"),
        (",a,b,a\na,1,0,0\nb,0,1,0\n", "named 'a'"),
        (",a,b\na,0,5,0,5\nb,1,0\n", "line 2 has a number in a column with no name"),
        ("from,to,count\na,b,1,200\n", "line 2 has more cells"),
        ("von;nach;Anzahl\nup;up;3\nup;down;1\n", "columns='von,nach,Anzahl'"),
        ("from,to,seconds\na,b,30\nb,a,12\n", "columns='from,to,seconds'.*columns='from,to' if"),
        ("from,to\na,b\nb,NA\n", "line 3 lacks.*missing='skip'.*missing='keep'"),
        ("from,to,p\n(initial),a,0.5\n(initial),a,0.5\na,a,1\n", "two edges from"),
        ("to,a,b\na,0.5,0.5\nb,0.5,0.5\n", "rows='to'"),
        ("from,to\n" + "".join(f"a{i},b{i}\n" for i in range(20)), "occurs only once"),
        ("from,to,count\na,,1\nb,a,1\n", "line 2 lacks"),
        ("from,to,count\na,b,\nb,a,1\n", "line 2 holds ''"),
        ("from;to;count\na;b;1.200\n", r"1\.2 or 1200.*decimal="),
        ("from,to,count\nhome,cart,1\ncart,Home,1\n", "case='fold'"),
        ('from,to,count\na,"b,1\nb,a,1\n', "line 2 is not CSV"),
        ("from,to,trips\na,b,\na,a,1\nb,a,3\n", "line 2 holds ''"),
        ("from,to,%\na,a,50\na,b,40\nb,a,100\n", "row 'a' sums to 90"),
        (",to a,to b\nfrom a,0,1\nfrom b,1,0\n", "same names"),
        ("session,start,state\nu,10:00,a\nu,10:05,b\n", "`fit`"),
        ("5,3,2\n1,8,1\n2,2,6\n", "matrix of counts or a list of edges"),
        ("start_time,end_time,state\n1,2,a\n2,3,b\n", "`fit`"),
        ("id,time,state\n1,1,2\n1,2,3\n", "`fit`"),
    ],
)
def test_a_message_names_the_cause(read, text, message):
    with pytest.raises(NgramError, match=message):
        read(text)
