"""Records of every kind: `pattern`, `where`, `skip_bad`, exports and mail."""

import gzip
import json
import logging
import pickle
from email.message import EmailMessage

import pandas as pd
import pytest

import ngram
from ngram.corpus.reading import read_held_out, sentences_in
from tests.cli.running import records, run

ROWS = [
    {"who": "Zoé", "n": 1, "text": "the kiln is lit"},
    {"who": "Tom", "n": 2, "text": "so soon"},
    {"who": "Zoé", "n": 2, "text": "it takes all day"},
]
TEXTS = [row["text"] for row in ROWS]


def lines(form):
    return "".join(form.format(**row) + "\n" for row in ROWS)


def write(folder, content, name="a"):
    (path := folder / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


KINDS = {
    "csv": (pd.DataFrame(ROWS).to_csv(), {"column": "text"}, "WHO"),
    "parquet": (pd.DataFrame(ROWS).to_parquet(), {"column": "text"}, "who"),
    "lines": (pd.DataFrame(ROWS).to_json(orient="records", lines=True), {"column": "text"}, "who"),
    "nested": (json.dumps({"log": ROWS}), {"column": "log.text"}, "who"),
    "whole name": (json.dumps({"log": ROWS}), {"column": "log.text"}, "log.who"),
    "outer": (json.dumps([{"by": r["who"], "m": [r]} for r in ROWS]), {"column": "m.text"}, "by"),
    "script": (
        f"window.a.part0 = {json.dumps([{'t': r} for r in ROWS])};",
        {"column": "t.text"},
        "who",
    ),
    "old script": (f"Bird.data.t_01 =\n {json.dumps(ROWS, indent=1)}", {"column": "text"}, "who"),
    "pattern": (
        "Log\n" + lines("{n}) {who}> {text}"),
        {"pattern": r"(?P<a>\w+)> (?P<text>.*)"},
        "a",
    ),
    "whatsapp": (lines("3/2/26, 18:10 - {who}: {text}"), {}, "sender"),
    "irc": (
        "--- Log opened\n09:00 -!- Tom has joined\n" + lines("09:0{n} <@{who}> {text}"),
        {},
        "sender",
    ),
    "mbox": (lines("From a Mon Jan  8 09:00:00 2024\nFrom: {who} <a@b>\n\n{text}\n"), {}, "sender"),
}


@pytest.mark.parametrize(("content", "options", "field"), KINDS.values(), ids=KINDS)
def test_where_picks_among_records_of_any_kind(tmp_path, content, options, field):
    path = write(tmp_path, content)

    def read(where):
        return list(ngram.read(path, where=where, **options))

    assert read(None) == read({field: ["Tom", "Zoé"]}) == TEXTS
    assert read({field: "zoé"}) == TEXTS[::2]
    [*batches] = ngram.read(path, where={field: "Tom"}, **options).records()
    assert [record.text for batch in batches for record in batch.records] == ["so soon"]
    with pytest.raises(ngram.NgramError, match=r"no record fits where.*'Tom"):
        read({field: "Eve"})
    with pytest.raises(ngram.NgramError, match=r"no field 'nick'.*text'"):
        read({"nick": "Tom"})


def test_all_of_where_must_hold_and_numbers_are_values(tmp_path):
    path = write(tmp_path, json.dumps(ROWS))
    assert list(ngram.read(path, column="text", where={"who": "Zoé", "n": 2})) == TEXTS[2:]


def test_a_pattern_counts_the_other_lines_and_names_its_faults(tmp_path):
    path = write(tmp_path, "Log\n\n" + lines("{who}> {text}"))
    corpus = ngram.read(path, pattern="> (.*)")
    assert (list(corpus), list(corpus.left_out)) == (TEXTS, ["1 line not matching the pattern"])
    assert list(ngram.read(path, pattern="(?P<a>.*)> (?P<b>.*)", column="b")) == TEXTS
    for pattern, message in ("(", "regular"), ("zz", "nothing fits"), ("(?P<b>.+)", "column='b'"):
        with pytest.raises(ngram.NgramError, match=message):
            list(ngram.read(path, pattern=pattern))
    with pytest.raises(ngram.NgramError, match=r"no fields.*pattern"):
        list(ngram.read(path, where={"who": "Tom"}))
    plain = write(tmp_path, "just words\n", "dev")
    assert list(read_held_out(plain, path, pattern="> (.*)")) == ["just words", *TEXTS]


def test_metas_escapes_are_bytes_but_others_are_characters(tmp_path):
    said = 'ça va 🍐 \\u00e9 "да"'
    garbled = {
        "sender_name": "Zoé".encode().decode("latin-1"),
        "content": said.encode().decode("latin-1"),
    }
    for is_escaped in True, False:
        path = write(tmp_path, json.dumps({"messages": [garbled]}, ensure_ascii=is_escaped))
        corpus = ngram.read(path, column="messages.content", where={"sender_name": "Zoé"})
        assert list(corpus) == [said]
    for record in {"timestamp": 1, "text": "café"}, {"text": "CAFÉ\xa0!"}:
        assert list(ngram.read(write(tmp_path, json.dumps(record)), column="text")) == [
            record["text"]
        ]


def test_only_some_files_of_a_folder_need_the_column(tmp_path, caplog):
    write(tmp_path, '[{"id": "C1", "name": "kiln"}]', "channels.json")
    joined = {"ts": "1", "subtype": "channel_join", "text": "<@U1> has joined the channel"}
    write(tmp_path, json.dumps([joined, *ROWS, {"n": 3}]), "kiln/day.json")
    corpus = ngram.read(tmp_path, column="text")
    with caplog.at_level(logging.INFO, "ngram"):
        assert list(corpus) == list(corpus) == TEXTS
    assert [message.partition(":")[0] for message in caplog.messages] == [
        "Left out 1 file with no such records",
        "Left out 1 record with no 'text'",
    ]
    for column in None, "txt":
        with pytest.raises(ngram.NgramError, match=r"day\.json.*column='text'"):
            list(ngram.read(tmp_path, column=column))


def mail(body, **content):
    message = EmailMessage()
    message["From"], message["Subject"] = "Zoé Marsh <zoe@post.example>", "Kiln"
    message.set_content(body, **content)
    message.add_attachment("Not a word of this.", filename="a.txt")
    return message.as_bytes()


REPLY = "The café is shut, so\nwe eat here.\n\nOn 3 May, Tom wrote:\n> Lunch?\n\n"
REPLY += "Bring bread.\n-- \nZoé\n"


@pytest.mark.parametrize(
    "message",
    [
        mail(REPLY, cte="quoted-printable"),
        mail(REPLY, cte="base64"),
        mail(REPLY, cte="8bit", charset="latin-1"),
        mail(REPLY, cte="8bit").replace(b"\n", b"\r\n"),
        mail(
            "<p>The caf&eacute; is shut, so we eat here."
            "<blockquote>Lunch?</blockquote>Bring bread.",
            subtype="html",
        ),
    ],
    ids=range(5),
)
def test_mail_gives_what_its_sender_wrote(tmp_path, message):
    expected = ["The café is shut, so we eat here.", "Bring bread."]
    box = (b"From zoe Mon Jan  8 09:00:00 2024\n" + message + b"\n") * 2
    assert list(ngram.read(write(tmp_path, message, "a.eml"))) == expected
    assert (
        list(ngram.read(write(tmp_path, box), where={"from": "zoe@post.example"})) == expected * 2
    )
    assert list(ngram.read(write(tmp_path, gzip.compress(box), "a.mbox.gz"))) == expected * 2


GOOD = b'{"text": "the kiln is lit"}', b'{"text": "so soon"}'
DAMAGED = {
    "lines": b'%b\n{"text": "cut\n{"text": {}}\n%b\n' % GOOD,
    "bytes": b'%b\n{"text": "caf\xe9"}\n{"text": "\0"}\n%b\n' % GOOD,
    "array": b'[%b, {"text": oops}, %b, {"text": "cut' % GOOD,
    "csv": b"id,text\n1,the kiln is lit\n2,a,b\n3,caf\xe9\n4,so soon\n",
    "quotes": b'id,text\n1,"a"b\n2,the kiln is lit\n3,"open\n4,so soon\n',
}


@pytest.mark.parametrize("block", [16, 1 << 22])
@pytest.mark.parametrize("content", DAMAGED.values(), ids=DAMAGED)
def test_damaged_records_are_left_out_and_counted(tmp_path, caplog, monkeypatch, content, block):
    monkeypatch.setattr("ngram.io.files.BLOCK", block)
    path = write(tmp_path, content)
    with pytest.raises(ngram.NgramError, match="line"):
        list(ngram.read(path, column="text"))
    corpus = ngram.read(path, column="text", skip_bad=True)
    assert list(corpus) == TEXTS[:2]
    assert corpus.left_out == {"2 damaged records": [str(path)]}
    assert caplog.messages == [f"Left out 2 damaged records: {path}."]


def test_the_parts_of_a_file_add_up_their_counts(tmp_path, monkeypatch):
    monkeypatch.setattr("ngram.corpus.sources.PART", 150)
    corpus = ngram.read(
        write(tmp_path, DAMAGED["lines"] * 9), column="text", skip_bad=True, split="lines"
    )
    parts = pickle.loads(pickle.dumps(corpus.parts()))
    assert len(parts) > 3
    assert [s for part in parts for block in part.blocks() for s in sentences_in(block)] == TEXTS[
        :2
    ] * 9
    corpus.note_left_out((part.source.name, it) for part in parts for it in part.source.left_out)
    assert list(corpus.left_out) == ["18 damaged records"]


def test_unreadable_files_are_all_named_or_left_out(tmp_path):
    files = {"a": b"caf\xe9", "b": b"so soon", "c": b"fine\n" * 9 + b"\xe9t\xe9", "d": b"%PDF-1.4"}
    a, _, c, d = (str(write(tmp_path, content, name)) for name, content in files.items())
    with pytest.raises(ngram.NgramError, match="skip_bad=True") as refusal:
        ngram.train(ngram.read(tmp_path))
    assert str(refusal.value).endswith(f"{a}, {c}")
    corpus = ngram.read(tmp_path, skip_bad=True)
    assert (list(corpus), corpus.left_out) == (["so soon"], {"3 unreadable files": [a, c, d]})
    with pytest.raises(ngram.NgramError, match="not in utf-8"):
        list(ngram.read(a, skip_bad=True))


def test_the_commands_take_the_options(tmp_path, harbour):
    harbour.save(model := str(tmp_path / "m.ngram"))
    log = str(write(tmp_path, lines("{n}) {who}> {text}")))
    options = "--pattern", r"(?P<who>\w+)> (?P<text>.*)", "--where", "who=Zoé", "--skip-bad"
    assert [each["text"] for each in records("score", model, log, *options)] == TEXTS[::2]
    assert len(records("classify", log, "-m", model, *options)) == 2
    assert records("evaluate", model, log, *options)[0]["sentences"] == 2
    assert records("train", log, "-o", model, *options)[0]["sentences"] == 2
    assert "sender=Ann" in run("score", model, log, "--where", "Ann", fails=True).stderr


@pytest.mark.parametrize("second", ['{"body": "so soon"}\n', "body\nso soon\n"])
def test_a_wrong_column_prints_no_score(tmp_path, harbour, second):
    harbour.save(model := str(tmp_path / "m.ngram"))
    files = [write(tmp_path, second, "b")]
    if "{" not in second:
        files.insert(0, write(tmp_path, "text\nthe kiln\n"))
    result = run("score", model, *map(str, files), "--column", "text", fails=True)
    assert (result.stdout, "--column body" in result.stderr) == ("", True)
