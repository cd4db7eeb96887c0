"""What the commands read, replace and print."""

import gzip
import sys
from pathlib import Path

import pytest

import ngram
from tests.cli.running import records, run

TEXT = "the boat left the harbour\nthe tide came in\nthe boat came in\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a.txt", "b.txt":
        Path(name).write_text(TEXT)
    ngram.train(TEXT.splitlines()).save("m")


@pytest.mark.parametrize(
    "command",
    ["train b.txt", "convert m", "update m b.txt", "merge m m", "mix m m", "prune m --size 20"],
)
def test_a_command_replaces_only_a_model(command):
    arguments = *command.split(), "-o"
    Path("a.arpa.gz").write_bytes(gzip.compress(TEXT.encode()))
    for text in "a.txt", "a.arpa.gz":
        before = Path(text).read_bytes()
        assert "--force" in run(*arguments, text, fails=True).stderr
        assert Path(text).read_bytes() == before
        run(*arguments, text, "--force")
        run(*arguments, text)
    Path("empty").touch()
    run(*arguments, "empty")
    # `update` may replace its model, but not its text.
    source = arguments[2 if command.startswith("update") else 1]
    assert "also an input" in run(*arguments, source, "--force", fails=True).stderr


@pytest.mark.parametrize("name", ["a.svg", "a.png"])
def test_a_plot_replaces_only_a_plot(name):
    Path(name).write_text('<?xml version="1.0"?><svg>A drawing</svg>')
    arguments = "compare", "a.txt", "b.txt", "--order", "1", "--plot", name
    assert "--force" in run(*arguments, fails=True).stderr
    run(*arguments, "--force")
    run(*arguments)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no /dev/fd")
def test_an_open_stream_is_never_replaced():
    with Path("log").open("a") as log:
        Path("stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        for output in "stdout", f"/dev/fd/{log.fileno()}":
            assert (
                "name a file" in run("train", "a.txt", "-o", output, "--force", fails=True).stderr
            )


@pytest.mark.parametrize(
    "command",
    [["sample"], ["complete", "a"], ["fill", "a ___ c"], ["suggest", "a "], ["predict", "a"]],
)
@pytest.mark.parametrize("as_json", [[], ["--json"]])
def test_no_escape_reaches_the_terminal(command, as_json):
    ngram.train(["a b\x1b]0;x\x07\x9b2J c"], tokenizer="whitespace").save("m")
    printed = run(command[0], "m", *command[1:], *as_json).stdout
    assert "]0;x" in printed
    assert not set(printed) & set("\x1b\x07\x9b")


def test_each_epsilon_is_compared():
    common = "compare", "a.txt", "b.txt", "--order", "2", "--smoothing", "add-epsilon"
    both = records(*common, "--epsilon", "0.1", "--epsilon", "1")
    for start, epsilon in enumerate(["0.1", "1.0"]):
        alone = records(*common, "--epsilon", epsilon)
        assert both[start::2] == [each | {"smoothing": f"add-epsilon {epsilon}"} for each in alone]


@pytest.mark.parametrize(
    "command",
    ["train a.txt -o x --output=y", "sample m --seed 1 --seed 2", "chain fit a.txt -o x -o y"],
)
def test_an_option_of_one_value_is_not_given_twice(command):
    assert "give it once" in run(*command.split(), fails=True).stderr


@pytest.mark.parametrize(
    "dev",
    [
        "the tide left, text and all\nthe boat\n",
        'id,text\n1,"the tide left, text and all"\n2,the boat\n',
        "text\nthe tide left, text and all\nthe boat\n",
        '{"text": "the tide left, text and all"}\n{"text": "the boat"}\n',
    ],
)
def test_the_column_is_only_for_held_out_text_that_is_a_table(dev):
    Path("a.csv").write_text(f"text\n{TEXT}")
    Path("dev").write_text(dev)
    Path("b.txt").write_text("the tide left, text and all\nthe boat\n")
    assert records("compare", "a.csv", "dev", "--column", "text", "--order", "2") == records(
        "compare", "a.txt", "b.txt", "--order", "2"
    )
    run("train", "a.csv", "--column", "text", "--dev", "dev", "-o", "m")
    run("train", "a.txt", "--dev", "b.txt", "-o", "n")
    assert Path("m").read_bytes() == Path("n").read_bytes()


def test_train_says_what_it_left_out_and_score_keeps_every_line():
    Path("a.txt").write_text("1\n00:00:01,000 --> 00:00:02,000\nThe boat left.\n\n" * 2)
    said = run("train", "a.txt", "-o", "m").stderr
    assert "Left out the subtitles' times, tags and sounds in a.txt. --verbatim" in said
    for options, sentences in ([], 2), (["--distinct"], 1), (["--verbatim"], 6):
        assert records("train", "a.txt", "-o", "m", *options)[0]["sentences"] == sentences
    assert len(run("score", "m", "a.txt").stdout.splitlines()) == 8


@pytest.mark.parametrize(
    "table", ["id,text\n1,\n2,the boat\n", '{"text": null}\n{"text": "the boat"}\n']
)
def test_a_record_with_no_text_has_no_score(table):
    arguments = "score", "m", "--column", "text"
    assert [each["logprob"] is None for each in records(*arguments, stdin=table)] == [True, False]
    assert run(*arguments, stdin=table).stdout.split()[0] == "nan"
    assert "Kept 1 of 2" in run(*arguments, "--max-unknown", "1", stdin=table).stderr
