import bz2
import csv
import gzip
import io
import json
import lzma
import pickle
import zipfile

import nltk.corpus
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from nltk.corpus.reader import PlaintextCorpusReader, TaggedCorpusReader
from nltk.corpus.util import LazyCorpusLoader
from xopen import xopen

import ngram

TEXTS = ['"Go," she said; then\tleft', "two\nlines, café", "12", "last one"]
SENTENCES = ['"Go," she said; then\tleft', "two", "lines, café", "12", "last one"]
ROWS = [{"id": i, "text": text} for i, text in enumerate(TEXTS)]
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def table(separator=",", header=("id", "text")):
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([header, *enumerate(TEXTS)])
    return written.getvalue()


def sentences(folder, content, name="a", column="text"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(ngram.read(folder / name, column=column, split="auto" if not column else "lines"))


@pytest.mark.parametrize("block", [16, 1 << 22])
@pytest.mark.parametrize(
    "content",
    [
        *map(table, ",;\t|"),
        table().encode("utf-16"),
        table(header=("ID", " Text ")),
        'sep=;\n"Survey" of 2020\n;\n' + table(";") + ";\n\n9;\nid;text\n",
        JSON_LINES,
        JSON_LINES.replace('"12"', "12") + '\n{"text": null}\n{"id": 9}\n{"text": NaN}',
        JSON_LINES.replace('"text"', '"Text"'),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        *(pack(JSON_LINES.encode()) for pack in (gzip.compress, bz2.compress, lzma.compress)),
        pd.DataFrame([*ROWS, {"id": 9}]).to_parquet(),
    ],
    ids=lambda content: "",
)
def test_every_kind_of_table_gives_its_column(tmp_path, monkeypatch, content, block):
    monkeypatch.setattr("ngram.io.files.BLOCK", block)
    assert sentences(tmp_path, content) == SENTENCES


def test_zstd(tmp_path):
    with xopen(tmp_path / "a.jsonl.zst", "w", threads=0) as file:
        file.write(JSON_LINES)
    assert list(ngram.read(tmp_path, column="text", split="lines")) == SENTENCES


def test_json_lines_are_cut_into_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("ngram.corpus.sources.PART", 100)
    assert sentences(tmp_path, JSON_LINES * 9) == SENTENCES * 9
    assert len(ngram.read(tmp_path, column="text").parts()) > 5


@pytest.mark.parametrize(
    ("content", "column", "expected"),
    [
        ('id\ttext\n1\t"Go," he said\n2\t"Open\n', "text", ['"Go," he said', '"Open']),
        ("text\nyes, sir\nhello, text\n", "text", ["yes, sir", "hello, text"]),
        ("Text\nid,text\n1,a\n2,b\n", "text", ["a", "b"]),
        ("1\tfirst one\n2\tsecond\n", "2", ["first one", "second"]),
        ('{"doc": {"text": "a"}}\n{"doc": null}', "doc.text", ["a"]),
        ('{"text": "half \\ud83d"}', "text", ["half ?"]),
        (f"id,text\n1,{'a' * 300_000}", "text", ["a" * 300_000]),
        ('id\ttext\n1\t"Open\n2\tmid\n3\tshut."\n', "text", ['"Open', "mid", 'shut."']),
        ('text\tid\n"two\nlines"\t1\n', "text", ["two", "lines"]),
        (
            "Fine thanks\nWell, so be it\nSee you\n",
            "1",
            ["Fine thanks", "Well, so be it", "See you"],
        ),
    ],
    ids=range(10),
)
def test_awkward_tables(tmp_path, content, column, expected):
    assert sentences(tmp_path, content, column=column) == expected


MESSAGES = [
    {"id": 1, "text": "The beans are up."},
    {"id": 2, "text": ["Water them ", {"type": "bold", "text": "every"}, " evening."]},
    {"id": 3, "type": "service", "text": ""},
    {"id": 4, "type": "GuildMemberJoin", "author": {}, "text": "Joined the server."},
]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    ("export", "column"),
    [
        ({"name": "Garden", "messages": MESSAGES}, "messages.text"),
        ({"chats": {"list": [{"messages": [m]} for m in MESSAGES]}}, "chats.list.messages.text"),
    ],
)
def test_records_under_a_key(tmp_path, export, column, indent):
    content = json.dumps(export, indent=indent)
    found = sentences(tmp_path, content, column=column)
    assert found == ["The beans are up.", "Water them every evening."]
    [batch, *_] = ngram.read(tmp_path / "a", column=column).records()
    assert [json.loads(record.raw) for record in batch.records] == MESSAGES
    for wrong in None, "text":
        with pytest.raises(ngram.NgramError, match=f"'{column}'"):
            sentences(tmp_path, content, column=wrong)


def test_an_unquoted_tsv_may_have_its_first_quote_late(tmp_path, monkeypatch):
    monkeypatch.setattr("ngram.io.files.BLOCK", 1 << 19)
    texts = ["plain " * 99 + "words"] * 3_000 + ['"Open', "mid", 'shut."']
    assert sentences(tmp_path, "id\ttext\n" + "".join(f"1\t{t}\n" for t in texts)) == texts


def test_parquet_times_in_nanoseconds_are_kept_whole(tmp_path):
    time = pa.array([1], pa.timestamp("ns"))
    times = pa.ListArray.from_arrays([0, 1], pa.StructArray.from_arrays([time], ["at"]))
    pq.write_table(pa.table({"text": ["a"], "at": time, "edits": times}), tmp_path / "a")
    [batch] = ngram.read(tmp_path / "a", column="text").records()
    at = "1970-01-01 00:00:00.000000001"
    assert batch.records[0].fields == {"text": "a", "at": at, "edits": [{"at": at}]}


def test_with_no_header_a_row_is_not_cut_at_a_stray_comma(tmp_path):
    with pytest.raises(ngram.NgramError, match=r"line 3.*3 cells"):
        sentences(tmp_path, "1,Hello you\n2,Fine\n3,oh, well\n", column="2")


def test_documents_are_split_but_never_joined(tmp_path):
    (tmp_path / "a").write_text('{"text": "One here. Two\\nand"}\n{"text": "three"}')
    corpus = ngram.read(tmp_path / "a", column="text", split="prose")
    assert list(corpus) == ["One here.", "Two and", "three"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table(header=("id", "body")), "'id', 'body'"),
        (JSON_LINES.replace("text", "body"), "'id', 'body'"),
        (pd.DataFrame({"body": ["a"]}).to_parquet(), "'body'"),
        (pd.DataFrame(ROWS).to_parquet()[:-9], "fresh copy"),
        (table(header=("text", "text")), "several"),
        ("id,text\n1,a\n2,yes, sir\n", "line 3"),
        ('id,text\n1,"open\n2,b\n', "line 2"),
        (JSON_LINES + '{"text": "cut', "line 5"),
        (JSON_LINES + '{"text": ["a"]}', "line 5.*not text"),
        (JSON_LINES + "[" * 100_000, "line 5"),
        (json.dumps(ROWS)[:-1], "cut short"),
        ('["a", "b"]', "object"),
    ],
    ids=range(12),
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(ngram.NgramError, match=f"faulty.*{message}"):
        sentences(tmp_path, content, "faulty")


def zipped(member):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(member, "Some words")
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text\nhello", "column='text'"),
        ("a.JSONL.gz", gzip.compress(b'{"body": "Hi"}', mtime=0), "column='body'"),
        ("a.txt", table(), "column='text'"),
        ("a.txt", JSON_LINES, "column='text'"),
        ("a.txt", pd.DataFrame(ROWS).to_parquet(), "column='text'"),
        ("a.txt", "1\tspam\tWin a prize now\n2\tham\tSee you at six\n", "column="),
        ("a.txt", 'ham\t"Open a door\nspam\tWin a prize now\nham\tOK\n', "column="),
        ("a.txt", '"Good, and cheap too",5\nNot at all good,1\n', "column="),
        ("a.txt", "u1\tsport\tThe side won again\nu2\tarts\tA play\n", "column="),
        ("a.txt", "sport\tThe side won again\n" * 30, "column="),
        ("a.txt", "%PDF-1.4\n1 0 obj", "a PDF"),
        ("a.txt", b"\x89PNG\r\n\x1a\n", "an image"),
        ("a.txt", zipped("[Content_Types].xml"), "office document"),
        ("a.txt", r"{\rtf1 Hello}", "office document"),
        ("a.txt", zipped("b.txt"), "archive"),
        ("a.txt", "<?xml version='1.0'?><book>Hello", "XML"),
        ("a.txt", "id\treview text\n1\tA fine stay\nid\treview text\n2\tNo\n", "='review text'"),
    ],
    ids=range(17),
)
def test_what_is_not_running_text_is_named(tmp_path, name, content, message):
    with pytest.raises(ngram.NgramError, match=f"{name}.*{message}"):
        sentences(tmp_path, content, name, None)


@pytest.mark.parametrize(
    "text",
    [
        "Yes, sir\nNo, not at all\nWell, if you say so",
        "a\tb\nc\td\ne\tf",
        "{a} b\n[1] c",
        ",",
        "ann\thi there\nbob\thow are you\nann\tfine",
        "GUARD\tWho goes there\nMAID\tIt is only me\nCOOK\tAnd me",
        "INFO|server started\nWARN|disk is nearly full\nINFO|done",
        "Go.\tVa.\nI am cold.\tJ'ai froid.\nRun.\tCours.",
        "Row,row\nDown,down the long stream\nHome again",
        "1, 2 and 3 are small\n4, 5 and 6 are not\n7, 8 or 9",
        "FIRM BUYS 2,455,000 SHARES, NOW OWNS A THIRD\nFIRM BUYS 2,455,000 SHARES, NOW OWNS MORE",
        "<htmlfan> hello\n<bob> hi",
    ],
)
def test_text_is_not_taken_for_a_table(tmp_path, text):
    assert sentences(tmp_path, text + "\n", column=None) == text.split("\n")


def test_a_tab_that_indents_makes_no_table(tmp_path):
    assert sentences(tmp_path, "\tA line of verse\n" * 30, column=None) == ["A line of verse"] * 30


@pytest.fixture
def readers(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("The tide came in. The boats rose. We left. It was late.")
    (tmp_path / "b.txt").write_text("Fine")
    (tmp_path / "c.pos").write_text("The/at tide/nn\nIt/pp rose/vb ./.\n")
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    found = (
        PlaintextCorpusReader(str(tmp_path), r".*\.txt"),
        TaggedCorpusReader(str(tmp_path), ["c.pos"]),
    )
    monkeypatch.setitem(vars(nltk.corpus), "plain", found[0])
    monkeypatch.setitem(vars(nltk.corpus), "tagged", found[1])
    return found


def test_nltk_corpora(readers):
    plain, tagged = readers
    assert list(ngram.read("nltk:plain/b.txt")) == ["Fine"]
    assert len(list(ngram.read("nltk:plain"))) == ngram.train(plain).word_counts[2] == 5
    assert list(ngram.read("nltk:tagged")) == [["The", "tide"], ["It", "rose", "."]]
    assert ngram.train(tagged).vocabulary == ngram.train(tagged.sents()).vocabulary
    assert "T" in ngram.train(tagged, tokenizer="chars").vocabulary
    with pytest.raises(ngram.NgramError, match="words, not sentences"):
        ngram.train(tagged.words())


def test_a_worker_that_has_yet_to_load_a_plain_corpus_reads_it_as_text(tmp_path, monkeypatch):
    (folder := tmp_path / "corpora" / "tides").mkdir(parents=True)
    (folder / "a.txt").write_text("It didn't rise.")
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    ours, theirs = (LazyCorpusLoader("tides", PlaintextCorpusReader, r".*\.txt") for _ in range(2))
    monkeypatch.setitem(vars(nltk.corpus), "tides", ours)
    sent = pickle.dumps(ngram.read("nltk:tides").parts()[0])
    monkeypatch.setitem(vars(nltk.corpus), "tides", theirs)
    assert list(pickle.loads(sent).blocks()) == [b"It didn't rise.\n"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("nope", "no corpus"), ("plain/z", "a.txt"), ("alpino", "nltk.downloader alpino")],
)
def test_a_missing_nltk_corpus(readers, name, message):
    with pytest.raises(ngram.NgramError, match=message):
        ngram.read(f"nltk:{name}")
