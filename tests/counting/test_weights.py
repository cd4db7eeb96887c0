"""Sentences with counts are held to the same sentences, really repeated."""

import json
import random

import numpy as np
import pytest

import ngram
from ngram.smoothing.methods import METHODS
from ngram.tokens import kept
from tests.cli.running import run
from tests.oracle import random_corpus, saved

QUERIES = {
    "tide times": 9000,
    "tide table for the north quay": 12000,
    "tide 4 gauge": 1,
    "tidal mill": 300,
    "ferry times": 700,
    "ferry times for dogs": 20,
}
OPTIONS = [
    *({"smoothing": name} for name in METHODS),
    {"order": 1},
    {"order": 7, "threads": 3},
    {"epsilon": 0.1},
    {"weights": [1, 2, 3]},
    {"lowercase": True, "punctuation": False},
    {"tokenizer": "chars"},
    {"tokenizer": "whitespace"},
    {"min_count": 20},
    {"vocabulary": ["a", "b", "z"]},
    {"prune_below": 4},
    {"distinct": True},
    {"keep_sentences": False},
    {"memory": "1k"},
    {"dev": random_corpus(99, "abcdef")},
]


def counted(seed):
    rng = random.Random(seed)
    texts = [" ".join(each) for each in random_corpus(seed, ["a", "b", "A,", "c", ",", "d’e"], 40)]
    texts += ["", None, "...", ["a", "</s>", "b"], "only\nhere"]
    return texts, [rng.choice([0, 1, 1, 2, 3, 17]) for _ in texts]


def repeated(texts, counts):
    return [text for text, count in zip(texts, counts, strict=True) for _ in range(count)]


def texts_of(completions):
    return [each.text for each in completions]


@pytest.mark.parametrize(("seed", "options"), list(enumerate(OPTIONS)))
def test_the_file_is_that_of_the_repeated_text(tmp_path, small_chunks, seed, options):
    texts, counts = counted(seed)
    expected = saved(ngram.train(repeated(texts, counts), **options), tmp_path)
    assert saved(ngram.train(iter(texts), counts=np.array(counts), **options), tmp_path) == expected


def test_so_is_an_ensemble_if_its_repeats_fit(tmp_path):
    texts, counts = counted(0)
    expected = saved(ngram.train(repeated(texts, counts), ensemble=True), tmp_path)
    assert saved(ngram.train(texts, counts=counts, ensemble=True), tmp_path) == expected
    with pytest.raises(ngram.NgramError, match="drop ensemble"):
        ngram.train(["a b"], counts=[10**12], ensemble=True)


@pytest.mark.parametrize("smoothing", METHODS)
def test_trillions_are_what_merging_with_weights_gives(tmp_path, smoothing):
    counts = [3 * 10**12, 2**31, 2**32 - 2, 1, 2, 5]
    parts = [ngram.train([text], smoothing=smoothing) for text in QUERIES]
    expected = saved(ngram.merge(parts, counts), tmp_path)
    for memory in None, "1k":
        model = ngram.train(list(QUERIES), counts=counts, smoothing=smoothing, memory=memory)
        assert saved(model, tmp_path) == expected


def test_trillions_survive_every_change(tmp_path):
    model = ngram.train(["a b", "a c", "d"], counts=[4 * 10**12, 10**12, 1])
    model.compact().save(tmp_path / "small.ngram")
    small = ngram.load(tmp_path / "small.ngram")
    assert small.count("a") == 5 * 10**12
    more = small.updated(["a c", "e"], counts=[10**13, 1])
    assert (more.count("a c"), more.count("e")) == (11 * 10**12, 1)
    assert ngram.merge([more, model]).count("<s> a b") == 8 * 10**12
    assert texts_of(more.complete("a ", 2)) == ["a c", "a b"]
    for pruned in model.pruned(min_counts=2 * 10**12), model.pruned(size=11):
        assert pruned.prob("b", "a") == pytest.approx(model.prob("b", "a"))
        assert sum(pruned.sizes) < sum(model.sizes)
    drawn = model.sample(2000, seed=1, raw=True)
    assert drawn.count("a b") / 2000 == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1], "1 numbers for 2 sentences"),
        ([1, 2, 3], "3 numbers for 2 sentences"),
        ([1, -1], "whole number"),
        ([1, 0.5], "whole number"),
        ([1, float("nan")], "whole number"),
        ([0, 0], "nothing to train on"),
        ([1, 2**47], "too many to count"),
        ("count", "a number for each sentence"),
        ({"a": 1, "b": 2}, "a number for each sentence"),
    ],
)
def test_bad_counts_are_refused(counts, message):
    with pytest.raises(ngram.NgramError, match=message):
        ngram.train(["a", "b"], counts=counts)


@pytest.mark.parametrize("split", ["auto", "lines", "paragraphs", "stanzas"])
def test_a_count_column_repeats_whole_records(tmp_path, split):
    rows = [("It rained. We stayed in.", 3), ("Two\nlines", 2), ("Never", 0), ("<b>Tea</b>.", 1)]

    def written(name, records):
        lines = (json.dumps({"text": text, "Seen": count}) + "\n" for text, count in records)
        (tmp_path / name).write_text("".join(lines))
        return ngram.read(tmp_path / name, column="text", split=split)

    whole = written("all.jsonl", [row for row in rows for _ in range(row[1])])
    model = ngram.train(written("rows.jsonl", rows), counts="seen")
    assert saved(model, tmp_path) == saved(ngram.train(whole), tmp_path)


def test_the_command_reads_a_count_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = tmp_path / "log.csv"
    log.write_text('Searches\nHits;Query\n"12,000";tide times\n\n30.0;tidal mill\n')
    train = "train", "log.csv", "-o", "m.ngram", "--column", "query", "--count-column"
    run(*train, "hits")
    run("update", "m.ngram", *train[1:], "hits")
    assert ngram.load("m.ngram").count("tide times") == 24_000
    assert "for --count-column; name one of 'Hits', 'Query'" in run(*train, "n", fails=True).output
    log.write_text("hits;query\n1.200;tide times\n3;tidal mill\n")
    assert "the count of 'tide times' is '1.200'" in run(*train, "hits", fails=True).output
    assert "3 sentences" in run(*train, "hits", "--skip-bad").output
    (tmp_path / "uniq").write_text("  40 tide times\n   2 tidal mill\n")
    run("train", "uniq", *train[2:4], "--pattern", r"(?P<n>\d+) (?P<text>.*)", train[-1], "n")
    assert ngram.load("m.ngram").count("tide") == 40


@pytest.mark.parametrize("options", [{}, {"order": 2}, {"tokenizer": "chars"}, {"epsilon": 1}])
def test_a_log_completes_to_its_queries_by_count(options):
    model = ngram.train(list(QUERIES), counts=QUERIES.values(), **options)
    ranked = sorted(QUERIES, key=QUERIES.get, reverse=True)
    for prompt in {query[:end] for query in QUERIES for end in range(len(query))}:
        expected = [query for query in ranked if query.startswith(prompt)]
        assert texts_of(model.complete(prompt, len(expected))) == expected


def test_logged_queries_meet_the_conditions_and_come_first():
    model = ngram.train(list(QUERIES), counts=QUERIES.values())
    found = texts_of(model.complete("Ferry  t", 4))
    assert found[:2] == ["Ferry  times", "Ferry  times for dogs"]
    assert len(set(found)) == 4
    assert texts_of(model.complete("tid", 2, avoid="times", max_words=3)) == [
        "tidal mill",
        "tide 4 gauge",
    ]
    assert model.complete("tide", 1, min_words=3, max_words=3)[0].added == " 4 gauge"
    assert model.complete("tid", 1, partial=False)[0].text.startswith("tid ")


def test_popular_queries_are_found_though_a_large_log_keeps_few(monkeypatch):
    monkeypatch.setattr(kept, "MAX_TOKENS", 200)
    log = {f"tide {i} gauge": 1 + i % 3 for i in range(1000)} | QUERIES
    model = ngram.train(list(log), counts=log.values())
    assert not model.sources("tide times")
    expected = ["tide table for the north quay", "tide times", "tidal mill"]
    assert texts_of(model.complete("tid")) == expected


def test_books_merged_with_weights_are_no_log(story):
    parts = [ngram.train(story[:200]), ngram.train(story[200:])]
    assert not ngram.merge(parts, [5, 1])._words.index.is_log
    assert ngram.train(["See you.", "See me."], counts=[30, 7])._words.index.is_log


def test_sentences_that_came_equally_often_are_offered_shortest_first():
    chat = ["ok", "i am all at sea about the tides", "i am here", "i am on the quay"]
    model = ngram.train(chat, counts=[40, 1, 1, 1])
    assert texts_of(model.complete("i am", 3)) == [chat[2], chat[3], chat[1]]


@pytest.mark.parametrize(
    ("table", "name"),
    [
        ("query,count\ntide times,9\n", "count"),
        ("Report\nSearches;Query\n9;tide times\n", "Searches"),
        ('{"query": "tide times", "freq": 9}\n', "freq"),
        ("query,word count\ntide times,2\n", None),
        ("query,frequency\ntide times,daily\n", None),
    ],
)
def test_counts_are_not_ignored_in_silence(tmp_path, table, name):
    (log := tmp_path / "log.csv").write_text(table)
    train = "train", str(log), "-o", str(tmp_path / "m.ngram"), "--column", "query"
    said = run(*train).output
    assert f"--count-column {name}" in said if name else "--count-column" not in said
    if name:
        assert "counts once" not in run(*train, "--count-column", name).output
