import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

import ngram
from tests.cli.running import records, run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, pets):
    monkeypatch.chdir(tmp_path)
    Path("pets.txt").write_text("\n".join(pets))
    ngram.train(pets, 2).save("m")


def test_train_saves_what_python_would_and_sums_up():
    result = run("train", "pets.txt", "-o", "out", "--order", "2")
    assert Path("out").read_bytes() == Path("m").read_bytes()
    assert result.stdout == ""
    assert "pets.txt as lines: 3 sentences, 9 tokens" in result.stderr


def test_train_takes_standard_input_and_every_option():
    Path("list").write_text("a\nb\n")
    options = "--epsilon 0.5 --lowercase --no-punctuation --vocabulary list --split paragraphs"
    run("train", "-", "-o", "out", *options.split(), stdin="A b. A c.")
    [facts] = records("info", "out")
    assert (facts["smoothing"], facts["epsilon"], facts["folded"]) == ("add-epsilon", 0.5, 1)
    assert (facts["sentences"], facts["tokens"], facts["vocabulary"]) == (2, 4, 5)


def test_info_shows_fixed_discounts():
    assert "0.5000 1.0000 1.5000  (fixed" in run("info", "m").stdout


def test_score_prints_one_line_for_each_line():
    lines = ["i like dogs", "", "i\flove\u2028cats", "  ", "i like"]
    scores = run("score", "m", "--base", "10", stdin="\r\n".join(lines)).stdout.split("\n")[:-1]
    assert list(map(float, scores)) == approx(ngram.load("m").score_many(lines, base=10), abs=1e-6)
    assert run("score", "m", stdin="").stdout == ""


def test_json_scores_carry_counts_and_no_infinity(small_chunks):
    run("train", "pets.txt", "-o", "mle", "--smoothing", "mle")
    found = records("score", "mle", "-", stdin="i like dogs\ni like zebras\n" * 9)
    dogs = {"logprob": approx(math.log(1 / 3)), "perplexity": approx(3**0.25), "unknown": 0}
    zebras = {"logprob": None, "perplexity": None, "unknown": 1}
    pair = {"i like dogs": dogs, "i like zebras": zebras}
    assert found == [{"text": text, "tokens": 4, **rest} for text, rest in pair.items()] * 9


@pytest.mark.parametrize("command", ["score", "evaluate"])
def test_mostly_unknown_text_gets_a_notice(command):
    assert "40% of the tokens are unknown" in run(command, "m", stdin="i like x y").stderr
    assert "unknown" not in run(command, "m", stdin="i like x").stderr


def test_evaluate(pets):
    expected = ngram.load("m").evaluate(pets, completion=True)
    assert records("evaluate", "m", "pets.txt", "--completion") == [vars(expected)]
    assert f"{expected.perplexity:.3f}" in run("evaluate", "m", "pets.txt").stdout
    assert "keystrokes saved" in run("evaluate", "m", "pets.txt", "--completion").stdout


def test_generating_commands():
    model = ngram.load("m")
    predicted = records("predict", "m", "i", "-k", "2", "--prefix", "L")
    assert [tuple(each.values()) for each in predicted] == model.predict("i", 2)
    assert run("suggest", "m", "i like d").stdout == "dogs\n"
    assert run("complete", "m", "i like", "-k", "1", "--raw").stdout == "-0.693\ti like cats\n"
    found = json.loads(run("complete", "m", "i li", "-k", "1", "--avoid", "cats", "--json").stdout)
    assert (found["text"], found["added"]) == ("i like dogs", "ke dogs")
    assert "i li " in run("complete", "m", "i li", "--no-partial").stdout
    assert run("continuation", "m", "i love kang", "--confidence", "0.5").stdout == "aroos\n"
    assert run("continuation", "m", "i ", "--confidence", "0.9").stdout == "\n"
    filled = records("fill", "m", "i ___ dogs", "--choices", "love,hate", "--choices", "1,000")
    assert [each["tokens"][1] for each in filled] == ["love", "hate", "1,000"]
    assert run("sample", "m", "-n", "9", "--seed", "4").stdout.splitlines() == model.sample(
        9, seed=4
    )
    assert run("sample", "m", "i", "-n", "2", "--avoid", "cats,love").stdout == "i like dogs\n" * 2


def test_explain_keeps_markup_and_escapes_as_text():
    run("train", "pets.txt", "-o", "raw", "--tokenizer", "whitespace")
    shown = run("explain", "raw", "i [red]x[/red] \x1b[2J").stdout
    assert "[red]x[/red]" in shown
    assert "\\x1b[2J" in shown
    assert "2-gram" in shown


def test_the_demo_shows_both_smoothers():
    shown = run("demo").stdout
    assert (
        shown.index("  The old captain ") < shown.index("add-epsilon") < shown.index("Kneser-Ney")
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train - -o out", "nothing to train on"),
        ("train pets.txt -o out --order 0", "order must be"),
        ("train pets.txt -o out --epsilon -1", "epsilon must be"),
        ("train pets.txt -o out --split words", "split must be one of"),
        ("train absent.txt -o out", "absent.txt: No such file"),
        ("train pets.txt -o absent/out", "no folder absent"),
        ("train pets.txt -o -", "name a file"),
        ("train pets.txt -o out/", "name a file"),
        ("train pets.txt -o .", "name a file"),
        ("train pets.txt -o ./pets.txt", "also an input"),
        ("train . -o pets.txt", "also an input"),
        ("train - --vocabulary pets.txt -o pets.txt", "also an input"),
        ("info absent", "absent: No such file"),
        ("score pets.txt m", "not an ngram model"),
        ("sample m -n -1", "n must be"),
        ("complete m -k 0", "k must be"),
    ],
)
def test_a_mistake_is_one_message(command, message):
    before = Path("pets.txt").read_bytes()
    result = run(*command.split(), stdin="", fails=True)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert Path("pets.txt").read_bytes() == before
    assert not Path("out").exists()


def test_a_redirected_input_is_not_overwritten_either():
    with Path("pets.txt").open() as text:
        command = [sys.executable, "-m", "ngram", "train", "-o", "pets.txt"]
        result = subprocess.run(command, stdin=text, capture_output=True, text=True)
    assert "also an input" in result.stderr


def test_a_closed_pipe_ends_quietly():
    # So that the child has nothing to compile, or to say about it.
    ngram.load("m").sample(10_000, novel=False)
    command = [sys.executable, "-m", "ngram", "sample", "m", "-n", "1000000000", "--no-novel"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"i l")
        process.stdout.close()
        assert process.stderr.read() == b""


def test_correct_takes_a_text_or_a_pipe_and_no_file_name():
    assert run("correct", "m", "i lkie  dogs").stdout == "i like  dogs\n"
    assert run("correct", "m", stdin="i lkie dogs\n\ni love cast\n").stdout == (
        "i like dogs\n\ni love cats\n"
    )
    assert records("correct", "m", "i lkie dogs") == [
        {"start": 2, "end": 6, "typed": "lkie", "word": "like"}
    ]
    assert "< pets.txt" in run("correct", "m", "pets.txt", fails=True).stderr


def test_block_stores_a_list_that_the_other_commands_keep_to():
    Path("list.txt").write_bytes("DOGS\r\n\r\nkanga*\r\n".encode("utf-16"))
    assert "blocks 3 words" in run("block", "m", "list.txt", "--words", "love", "-o", "m").stderr
    assert run("suggest", "m", "i like ", "-k", "9").stdout.split() == ["cats", "i", "like"]
    assert run("suggest", "m", "i like ", "--avoid", "Cats,i").stdout == "like\n"
    assert run("fill", "m", "i like ___", "-k", "1", "--avoid", "cats").stdout.count("cats") == 0
    assert "3 words" in run("info", "m").stdout
    assert "also an input" in run("block", "m", "list.txt", "-o", "list.txt", fails=True).stderr
    run("block", "m", "--replace", "-o", "m")
    assert ngram.load("m").blocklist == []
