import csv
import json
from datetime import date
from pathlib import Path

import ladybug
import numpy as np
import pytest

from ngram import NgramError, example
from ngram.chain import Chain
from tests.chain.exact import assert_close

AWKWARD = [
    *["=1+1", "@SUM(A1)", "-2", "007", "SEPT2", "'", "'=x", "(initial)", "Total", "total", "none"],
    *['say "hi"', "it's", "a,b;c", "back\\", "\\n", "two\nlines", "x'}); MATCH (n) DELETE n; //"],
    *["&lt;", "été 晴", "$x$", "# hash", "", " padded"],
]
RING = Chain(np.roll(np.eye(len(AWKWARD)), 1, axis=1), AWKWARD)
WALKS = [[1, "1", (2, "b"), 1], [2.5, 1, 1]]


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.1}, {"order": 2, "end": "x"}])
def test_json_loses_nothing(tmp_path, options):
    chain = Chain.fit(WALKS, **{"end": False} | options)
    chain.save(tmp_path / "chain.json")
    again = Chain.read(tmp_path / "chain.json")
    assert (repr(again.states), again.order) == (repr(chain.states), chain.order)
    assert (again.initial, again.intervals()) == (chain.initial, chain.intervals())
    assert (again.matrix != chain.matrix).nnz == 0
    assert again.simulate(30, seed=1) == chain.simulate(30, seed=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade"),
        ({"format": "other"}, "not a saved chain"),
        ({"transitions": {"from": [0], "to": [7], "value": [1]}}, "damaged"),
        ({"transitions": {"from": [0], "to": [1], "value": [0.5]}}, "does not sum"),
        ({"order": 2}, "damaged"),
        ({"relays": -1}, "damaged"),
        ({"initial": []}, "damaged"),
    ],
)
def test_a_damaged_file(tmp_path, change, message):
    path = tmp_path / "chain.json"
    Chain.read(example("weather.csv")).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(NgramError, match=message):
        Chain.read(path)


def test_a_refused_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "chain.csv"
    path.write_text("old")
    with pytest.raises(NgramError, match="would be written '1'"):
        Chain.fit(WALKS, end=False).save(path)
    assert path.read_text() == "old"
    with pytest.raises(NgramError, match="cannot be saved"):
        Chain([[1]], [date.min]).save(tmp_path / "chain.json")


@pytest.mark.parametrize("extension", ["csv", "tsv"])
@pytest.mark.parametrize("epsilon", [0, 0.1], ids=["edge list", "matrix"])
@pytest.mark.parametrize("walks", [[AWKWARD, ["alone"]], [["all", "sum"]], [["from", "to"]]])
def test_a_table_comes_back_with_its_names_and_initial(tmp_path, extension, epsilon, walks):
    chain, path = Chain.fit(walks, epsilon), tmp_path / f"chain.{extension}"
    chain.save(path)
    again = Chain.read(path)
    assert (again.states, again.terminal) == (chain.states, chain.terminal)
    assert_close(again.matrix.toarray(), chain.matrix.toarray(), 1e-15)
    assert_close(again.initial, np.asarray(chain.initial), 1e-15)


def test_a_spreadsheet_gets_text(tmp_path):
    RING.save(tmp_path / "chain.csv")
    with (tmp_path / "chain.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[1:6] == [row[0] for row in rows[:5]] == [f"'{name}" for name in AWKWARD[:5]]


def test_dot(tmp_path):
    Chain([[0.925, 0.075], [0, 1]], ['"a" &lt;', "b\\N\n"]).save(tmp_path / "chain.dot")
    lines = (tmp_path / "chain.dot").read_text().splitlines()
    assert lines[2:4] == [r'  0 [label="\"a\" &amp;lt;"];', r'  1 [label="b\\N\n"];']
    assert '  0 -> 1 [label="0.075", probability="0.075"];' in lines


def query(chain, folder, question):
    chain.save(folder / "chain.cypher", tables=True)
    database = ladybug.Database(":memory:", buffer_pool_size=2**26, max_db_size=2**28)
    with database, ladybug.Connection(database) as connection:
        connection.execute((folder / "chain.cypher").read_text(encoding="utf-8"))
        return connection.execute(question).get_all()


def test_a_path_query_gives_the_markets_three_steps(tmp_path):
    page = Path(__file__).parents[2] / "docs/reference/chains-files.md"
    question = page.read_text("utf-8").split("```cypher")[1].split("```")[0]
    # Neo4j uses an edge at most once in a MATCH, and a walk may take Bear to Bear twice.
    assert all(clause.count(":NEXT") <= 1 for clause in question.split("MATCH"))
    answer = dict(query(Chain.read(example("market.csv")), tmp_path, question))
    assert answer == pytest.approx({"Bull": 0.3575, "Bear": 0.56825, "Stagnant": 0.07425})


def test_names_and_numbers_reach_the_database_unchanged(tmp_path):
    chain = Chain.fit([AWKWARD], epsilon=1e-17)
    rows = query(chain, tmp_path, "MATCH (a)-[e]->(b) RETURN a.name, b.name, e.probability")
    assert len(rows) == len(AWKWARD) ** 2
    assert all(chance == chain.transition(source, target) for source, target, chance in rows)


def test_csv_keeps_a_state_that_no_edge_touches(tmp_path):
    Chain.from_edges([("a", "b", 1)], ["a", "b", "c"]).save(tmp_path / "chain.csv")
    assert Chain.read(tmp_path / "chain.csv").terminal == ["b", "c"]


def test_json_keeps_a_name_that_is_not_valid_unicode(tmp_path):
    Chain([[1]], ["caf\udce9"]).save(tmp_path / "chain.json")  # as os.listdir may return
    assert Chain.read(tmp_path / "chain.json").states == ("caf\udce9",)
