import csv
import gzip
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

import ngram
from ngram.io.files import is_compressed, read_text
from ngram.scoring.documents import best_of
from tests.cli.running import records, run

SCORES = ["logprob", "perplexity", "tokens", "unknown"]
TEXTS = [
    "sea the the keeper of boats",
    "The keeper lit the lamp. Then the boats came home.\n\nIt was cold. He looked at the sea.",
    None,
    "",
    "Buy cheap watches online now!!!",
    "The keeper looked at the sea.",
]


@pytest.fixture(autouse=True)
def folder(harbour, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    harbour.save("m.ngram")
    write({"id": i, "text": text} for i, text in enumerate(TEXTS))


def write(rows):
    Path("in.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def score(options, file="in.jsonl", **how):
    return run("score", "m.ngram", file, "--column", "text", *options.split(), **how)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--base 10 --per-token --split lines", {"base": 10, "per_token": True, "split": "lines"}),
    ],
)
def test_python_gives_what_the_command_does(harbour, flags, options):
    printed = records("score", "m.ngram", "in.jsonl", "--column", "text", *flags.split())
    for texts in TEXTS, iter(TEXTS), pyarrow.array(TEXTS), ngram.read("in.jsonl", column="text"):
        scores = harbour.score_documents(texts, **options)
        for name in SCORES:
            expected = np.array([record[name] for record in printed], float)
            np.testing.assert_array_equal(getattr(scores, name), expected)
    assert len(harbour.score_documents([]).logprob) == 0


@pytest.mark.parametrize("wanted", [0, 1, 37, 150, 1000])
def test_the_best_are_those_that_sorting_finds(wanted):
    rng = np.random.default_rng(wanted)
    merits = rng.choice([*rng.normal(size=60), 0.0, -0.0, -np.inf, -1, -1 - 1e-15], 300)
    is_candidate = rng.random(300) < 0.8
    parts = ((i, is_candidate[i : i + 50].copy(), merits[i : i + 50]) for i in range(0, 300, 50))
    kept = np.concatenate([flags for _, flags in best_of(parts, wanted, None)])
    ranked = [i for i in np.argsort(-merits, kind="stable") if is_candidate[i]]
    assert np.flatnonzero(kept).tolist() == sorted(ranked[:wanted])


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("--best 2", [1, 5]),
        ("--best-share 0.5 --per-token --base 0.5", [1, 5]),
        ("--best 99", [0, 1, 4, 5]),
        ("--best 1 --min-unknown 0.3", [4]),
    ],
)
def test_the_best_records_come_out_in_order(options, ids):
    result = score(options, "-", stdin=Path("in.jsonl").read_text())
    assert [json.loads(line)["id"] for line in result.stdout.splitlines()] == ids
    assert f"Kept {len(ids)} of 6." in result.stderr


def test_tables_have_every_field_of_every_record(small_chunks):
    rows = [{"id": i, "n": i, "text": "The sea."} for i in range(20)]
    write([*rows, {"id": "x", "n": 0.5, "text": '=cmd("a,b")\nmore', "late": {"a": [1]}, "no": {}}])
    expected = records("score", "m.ngram", "in.jsonl", "--column", "text")
    assert "1 cell" in score("-o out.csv").stderr
    score("-o out.parquet")
    table = pyarrow.parquet.read_table("out.parquet").to_pydict()
    with Path("out.csv").open(newline="") as file:
        cells = list(csv.DictReader(file))
    assert list(table) == list(cells[0]) == ["id", "n", "text", "late", "no", *SCORES]
    for name in SCORES:
        assert table[name] == [float(row[name]) for row in cells] == [row[name] for row in expected]
    assert (table["id"][-2:], table["n"][-2:]) == (["19", "x"], [19, 0.5])
    assert (table["late"][-2:], cells[-1]["late"]) == ([None, {"a": [1]}], '{"a": [1]}')
    assert (table["text"][-1], cells[-1]["text"]) == ('=cmd("a,b")\nmore', '\'=cmd("a,b")\nmore')


def test_parquet_keeps_its_types():
    source = pyarrow.table(
        {
            "text": TEXTS,
            "id": pyarrow.array(range(6), pyarrow.int8()),
            "at": pyarrow.array(range(6), pyarrow.timestamp("ns", "UTC")),
            "price": [Decimal("1.50")] * 6,
            "kind": pyarrow.array(list("aabbab")).dictionary_encode(),
        }
    )
    pyarrow.parquet.write_table(source, "in.parquet")
    score("--best 2 -o out.parquet", "in.parquet")
    written = pyarrow.parquet.read_table("out.parquet").drop_columns(SCORES)
    assert written.schema == source.schema
    assert written.drop_columns("kind").equals(source.drop_columns("kind").take([1, 5]))
    score("-o out.tsv", "in.parquet")
    assert "00:00:00.000000005" in Path("out.tsv").read_text()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_only_earlier_scores_are_replaced(name):
    pyarrow.parquet.write_table(pyarrow.table({"text": ["precious"]}), name)
    assert "--force" in score(f"-o {name}", fails=True).output
    score(f"-o {name} --force --best 0")
    score(f"-o {name}")
    assert "also an input" in score(f"-o {name} --force", name, fails=True).output


@pytest.mark.parametrize("name", ["out.json", "out.parquet.gz", "out.gz", "out.txt"])
def test_an_output_of_no_known_format_is_refused_with_the_remedy(name):
    assert "end the name in .jsonl" in score(f"-o {name}", fails=True).output
    assert not Path(name).exists()


@pytest.mark.parametrize("end", ["", ".gz", ".bz2", ".XZ", ".zst"])
def test_json_lines_keep_each_field_as_it_was_spelled(end):
    lines = [
        r'{"id": 12345678901234567890.10, "text": "The sea.",  "at": {"é": [1e400, "\ud83d"]}}',
        r'{"text": "Buy\u0020now", "id": null, "note": "=1+1 \u001b"}',
    ]
    Path("in.jsonl").write_text("\n\n".join(lines), "utf-8")
    score(f"-o out.jsonl{end}")
    written = read_text(f"out.jsonl{end}").splitlines()
    assert [line.partition(', "logprob"')[0] + "}" for line in written] == lines
    assert written == list(filter(None, score("--json").stdout.splitlines()))
    assert is_compressed(Path(f"out.jsonl{end}").read_bytes()) == bool(end)
    score(f"--json --best 1 -o out.jsonl{end}")
    assert read_text(f"out.jsonl{end}").splitlines() == written[:1]


def test_a_table_can_be_compressed_but_is_not_json():
    score("-o out.csv")
    score("-o out.csv.gz")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == Path("out.csv").read_bytes()
    assert "drop --json" in score("--json -o out.csv", fails=True).output


def test_a_damaged_record_leaves_the_earlier_output_whole():
    score("-o out.jsonl.gz")
    earlier = Path("out.jsonl.gz").read_bytes()
    Path("in.jsonl").write_text('{"text": "The sea."}\n{"text": \n')
    score("-o out.jsonl.gz", fails=True)
    assert Path("out.jsonl.gz").read_bytes() == earlier


def test_other_json_lines_are_not_replaced():
    Path("out.jsonl").write_text('{"text": "precious", "perplexity": 3}\n')
    assert "--force" in score("-o out.jsonl", fails=True).output


@pytest.mark.parametrize("field", ["text", "raw_content"])
def test_a_crawl_needs_no_column(field):
    write({"title": "A title of many more words", field: text} for text in TEXTS)
    arguments = "score", "m.ngram", "in.jsonl"
    assert run(*arguments).stdout == run(*arguments, "--column", field).stdout
