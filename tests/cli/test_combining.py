import shlex
from pathlib import Path

import pytest
from pytest import approx

import ngram
from tests.cli import running


def run(command, **options):
    return running.run(*shlex.split(command), **options)


def records(command):
    return running.records(*shlex.split(command))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, story):
    monkeypatch.chdir(tmp_path)
    for name, sentences in ("a", story[:300]), ("b", story[300:]), ("both", story):
        Path(f"{name}.txt").write_text("\n".join(sentences), "utf-8")
        ngram.train(sentences).save(f"{name}.ngram")


def test_convert_there_and_back():
    run("convert a.ngram a.arpa.gz")
    [facts] = records("convert a.arpa.gz -o back.ngram --tokenizer words")
    assert (facts["smoothing"], facts["sentences"]) == ("imported", None)
    assert facts["ngrams"] == ngram.load("a.ngram").sizes
    assert ngram.load("back.ngram").score("The sea.") == approx(
        ngram.load("a.ngram").score("The sea.")
    )
    assert "counts none" in " ".join(run("info a.arpa.gz").stdout.split())


def test_a_weight_counts_a_text_so_many_times():
    run("merge a.ngram b.ngram --weights 2,1 -o weighted.ngram")
    run("merge a.ngram a.ngram b.ngram -o twice.ngram")
    assert Path("weighted.ngram").read_bytes() == Path("twice.ngram").read_bytes()


def test_update_may_replace_its_own_model():
    run("update a.ngram b.txt --split lines -o a.ngram")
    assert Path("a.ngram").read_bytes() == Path("both.ngram").read_bytes()


def test_info_says_how_a_model_may_be_shared():
    assert "only as you would the corpus" in " ".join(run("info a.ngram").stdout.split())


def test_sources_says_when_there_are_none():
    assert "No kept sentence" in run("sources a.ngram zorp").stderr


def test_merge_and_update():
    run("merge a.ngram b.ngram -o merged.ngram")
    run("update a.ngram b.txt --split lines -o updated.ngram")
    assert len({Path(f"{name}.ngram").read_bytes() for name in ("merged", "updated", "both")}) == 1


def test_mix():
    assert records("mix a.ngram b.ngram --weights 3,1 -o m.arpa")[0]["weights"] == [0.75, 0.25]
    assert records("mix a.ngram b.ngram --dev b.txt -o m.ngram")[0]["weights"][1] > 0.9


def test_prune():
    assert sum(records("prune both.ngram --size 2000 -o p.ngram")[0]["ngrams"]) == 2_000
    for text, least in ("2", 2), ("1,1,3", [1, 1, 3]):
        [facts] = records(f"prune both.ngram --min-counts {text} -o p.ngram")
        assert facts["ngrams"] == ngram.load("both.ngram").pruned(min_counts=least).sizes


def test_pruning_while_training_remembers_the_size_of_the_text():
    run("prune both.ngram --min-counts 1,1,2 --memory 1G -o after.ngram")
    said = run("train both.txt --split lines --prune-below 1,1,2 -o while.ngram").stderr
    assert Path("while.ngram").read_bytes() == Path("after.ngram").read_bytes()
    assert "437 sentences, 5,924 tokens" in said
    shown = " ".join(run("info while.ngram").stdout.split())
    assert "trained on 437 sentences, 5,924 tokens keeps no sentences counts none" in shown


def test_compare_agrees_with_training_each(story):
    trials = records("compare a.txt b.txt --order 3 --split lines --min-count 2")
    assert len(trials) == 18
    for trial in trials:
        model = ngram.train(story[:300], trial["order"], smoothing=trial["smoothing"], min_count=2)
        assert trial["perplexity"] == model.evaluate(story[300:]).perplexity
        assert trial["ngrams"] == sum(model.sizes)


def test_compare_prints_a_table_and_plots():
    table = run("compare a.txt b.txt --order 2 --smoothing katz,mle --plot p.svg").stdout
    assert [line.split()[::3] for line in table.splitlines()] == [
        ["order", "mle"],
        ["1", "inf"],
        ["2", "inf"],
    ]
    assert "katz" in Path("p.svg").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("convert a.ngram", "name one output"),
        ("convert a.ngram -o a.ngram", "also an input"),
        ("convert a.txt -o x.ngram", "not an ngram model or an ARPA file"),
        ("update a.ngram b.txt -o b.txt", "also an input"),
        ("merge a.ngram b.ngram -o b.ngram", "also an input"),
        ("mix a.ngram b.ngram --dev b.txt -o b.txt", "also an input"),
        ("mix a.ngram b.ngram --weights half -o x.ngram", "numbers with commas"),
        ("prune a.ngram -o x.ngram", "--size or --min-counts"),
        ("prune a.ngram --min-counts 1.5 -o x.ngram", "whole number"),
        ("compare a.txt b.txt --smoothing stupid-backoff", "perplexity"),
        ("compare a.txt b.txt --plot x.pdf", ".svg, .png"),
    ],
)
def test_mistakes_change_nothing(command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(command, fails=True).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_convert_spares_the_tokenizer_file():
    Path("subwords.json").write_text("{}")
    ngram.train(["a b"]).save("tiny.arpa")
    result = run("convert tiny.arpa --tokenizer hf:subwords.json -o subwords.json", fails=True)
    assert "also an input" in result.stderr


def test_compare_names_no_winner_among_infinities():
    Path("seen.txt").write_text("a b")
    Path("unseen.txt").write_text("c d")
    result = run("compare seen.txt unseen.txt --order 1 --smoothing mle")
    assert result.stdout.split()[-1] == "inf"
    assert "Lowest" not in result.stderr
    with pytest.raises(ngram.NgramError, match="smoothing"):
        ngram.compare(["a"], ["a"], smoothing=3)
