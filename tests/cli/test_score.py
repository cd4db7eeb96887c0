import json
import math
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import ngram
from tests.cli.running import run

GOOD, BAD = "The keeper looked at the sea.", "qq zz sea xx"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, harbour):
    monkeypatch.chdir(tmp_path)
    harbour.save("m")


def score(*arguments, stdin=None, fails=False):
    result = run("score", "m", *arguments, stdin=stdin, fails=fails)
    return result.stderr if fails else result.stdout


def as_lines(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def test_a_record_gains_fields_and_loses_nothing(harbour):
    start = f'{{"z":1.50, "big":123456789012345678901e400,"a":"\\u00e9","z":[{{}}], "text":"{GOOD}"'
    found = score("--column", "text", "--json", "--base", "2", stdin=start + "}\n")
    assert found.startswith(start)
    expected = harbour.evaluate([GOOD])
    assert list(json.loads(found).items())[-4:] == [
        ("logprob", approx(harbour.score(GOOD, base=2))),
        ("perplexity", approx(expected.perplexity)),
        ("tokens", expected.tokens),
        ("unknown", 0),
    ]


def test_a_field_is_never_overwritten():
    line = '{"text": "a", "tokens": 99}'
    assert "--prefix" in score("--column", "text", "--json", stdin=line, fails=True)
    found = json.loads(score("--column", "text", "--json", "--prefix", "lm_", stdin=line))
    assert (found["tokens"], found["lm_tokens"]) == (99, 2)


def test_a_document_is_scored_by_its_sentences_however_it_is_wrapped(harbour, story):
    whole = " ".join(story[2:12])
    given = as_lines(whole, textwrap.fill(whole, 70), "\r\n\r\n".join(story[2:12]))
    found = map(json.loads, score("--column", "text", "--json", stdin=given).splitlines())
    expected = harbour.evaluate(story[2:12]).perplexity
    assert [record["perplexity"] for record in found] == approx([expected] * 3)
    assert float(score(stdin=whole)) == approx(harbour.score(whole))
    assert float(score("--split", "paragraphs", stdin=whole)) == approx(
        harbour.score_many(story[2:12]).sum()
    )


def test_a_record_without_text_has_a_line_but_no_perplexity():
    given = as_lines(None, GOOD) + "\n{}\n"
    assert len(score("--column", "text", stdin=given).splitlines()) == 4
    first, _, blank, last = score("--column", "text", "--json", stdin=given).splitlines()
    assert (json.loads(first)["perplexity"], blank, json.loads(last)["perplexity"]) == (
        None,
        "",
        None,
    )
    assert score("--column", "text", "--max-unknown", "1", stdin=given) == as_lines(GOOD)


def test_filters_keep_lines_as_they_came(harbour):
    middle = str(
        math.sqrt(harbour.evaluate([GOOD]).perplexity * harbour.evaluate([BAD]).perplexity)
    )
    given = f"  {GOOD}\t\n\n{BAD}\n"
    for option, limit in ("perplexity", middle), ("unknown", "0.3"):
        assert score(f"--max-{option}", limit, stdin=given) == f"  {GOOD}\t\n"
        assert score(f"--min-{option}", limit, stdin=given) == f"{BAD}\n"
    assert score("--min-perplexity", middle, "--max-unknown", "0.3", stdin=given) == ""
    assert json.loads(score("--min-unknown", "0.6", "--json", stdin=given))["text"] == BAD


def test_tables_are_filtered_too():
    kept = f'n;Text\n007;"{GOOD}\n{GOOD}"\n'
    Path("a.csv").write_text(f"{kept}8;{BAD}\n")
    keep = "--column", "text", "--max-unknown", "0.1"
    assert score("a.csv", "a.csv", *keep) == kept + kept.partition("\n")[2]
    assert json.loads(score("a.csv", *keep, "--json"))["n"] == "007"
    rows = [{"n": 1, "text": BAD}, {"n": 2, "text": GOOD}]
    pd.DataFrame(rows).to_parquet("a.parquet")
    Path("a.json").write_text(json.dumps(rows, indent=1))
    for name in "a.parquet", "a.json":
        assert list(map(json.loads, score(name, *keep).splitlines())) == rows[1:]
    assert "different columns" in score("a.csv", "a.json", *keep, fails=True)


def test_mistakes(harbour):
    assert "--column" in score(stdin='{"body": "The sea."}\n', fails=True)
    assert "from 0 to 1" in score("--max-unknown", "30", stdin=GOOD, fails=True)
    assert "at least 9" in score("--min-perplexity=9", "--max-perplexity=2", stdin=GOOD, fails=True)
    harbour.smoothed("stupid-backoff").save("m")
    assert "no perplexity" in score("--max-perplexity", "9", stdin=GOOD, fails=True)
    assert json.loads(score("--json", stdin=GOOD))["perplexity"] is None


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [([], ["café\r", GOOD + "\n"]), (["--column", "text"], [as_lines("café"), as_lines(GOOD)])],
)
def test_each_line_of_a_slow_pipe_is_answered_before_the_next(arguments, lines):
    expected = ngram.load("m").score_many(["café", GOOD])
    command = [sys.executable, "-m", "ngram", "score", "m", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as child, ThreadPoolExecutor() as pool:
        try:
            for line, logprob in zip(lines, expected, strict=True):
                child.stdin.write(line.encode())
                child.stdin.flush()
                assert float(pool.submit(child.stdout.readline).result(100)) == approx(logprob)
        finally:
            child.kill()


def test_columns_of_one_name_all_stay():
    found = json.loads(score("--column", "text", "--json", stdin="note,text,note\na,sea,b\n"))
    assert list(found.items())[:3] == [("note", "a"), ("text", "sea"), ("note.3", "b")]


@pytest.mark.parametrize("name", ["crawl", "crawl/a.txt"])
def test_the_output_is_never_read_as_input(name):
    Path("crawl").mkdir()
    (file := Path("crawl/a.txt")).write_text(GOOD)
    # Nothing scores this low, so the file would not grow even if it were read.
    command = [sys.executable, "-m", "ngram", "score", "m", name, "--max-perplexity", "1"]
    with file.open("a") as output:
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, file.read_text()) == (1, GOOD)
    assert b"a.txt is both an input and the output" in done.stderr
