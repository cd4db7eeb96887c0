"""A damaged file is refused, or makes a model that answers. Set FUZZ_ROUNDS for a long run."""

import math
import os
import random
import re
from collections import Counter
from contextlib import suppress

import numpy as np

import ngram
from tests.arpa_oracle import random_arpa

NUMBERS = ["0", "-0", "-inf", "inf", "nan", "-99", "99", "40", "-700", "-1e30", "-1e-45", "1e999"]
PIECES = ["\n", " ", "\t", "\r", "\\", "\0", "<s>", "</s>", "<UNK>", "\\end\\", "\\2-grams:", "é"]


QUERIES = {
    "evaluate": lambda model, smoothed, rng: model.evaluate(["a b c", "c z a a", ""]),
    "fill": lambda model, smoothed, rng: model.fill("a ___ ___"),
    "complete": lambda model, smoothed, rng: model.complete("a", max_words=5, smoothed=smoothed),
    "sample": lambda model, smoothed, rng: model.sample(
        2, max_words=5, seed=1, smoothed=smoothed, temperature=rng.choice([1, 0.05, 9])
    ),
    "chain": lambda model, smoothed, rng: model.chain(),
}


def mutated(rng):
    order = rng.randint(1, 4)
    text = random_arpa(rng.random(), order, "abc", rng.choice([0, 0.05, 0.3, 1]))
    for _ in range(rng.choice([1, 1, 2, 6])):
        lines, i = text.split("\n"), rng.randrange(len(text) + 1)
        match rng.randrange(8):
            case 0:
                text = text[:i] + rng.choice(PIECES + NUMBERS) + text[i + rng.randrange(3) :]
            case 1:
                text = text[:i] + text[i + rng.choice([1, 9, 9_999]) :]
            case 2:
                lines.insert(rng.randrange(len(lines)), rng.choice(lines))
                text = "\n".join(lines)
            case 3:
                text = text.replace(*rng.sample(["<s>", "</s>", "<unk>", " a", " b"], 2), 3)
            case 4:
                text = text[:i] + text[i:].replace(" a", f" {rng.choice(PIECES)}", 1)
            case _:
                number, many = rng.choice(NUMBERS), rng.choice([1, 3, 0])
                field = rng.choice([r"(?m)^-\d\.\d+", r"(?m)-?\d\.\d+$"])
                text = text[:i] + re.sub(field, number, text[i:], count=many)
    data = bytearray(text.encode())
    if data and rng.random() < 0.1:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return data


def question(model, rng, folder):
    """Return the names of the queries that were answered."""
    smoothed, sentences = rng.random() < 0.5, ["a b c", "c z a a", ""]
    scores = model.score_many(sentences)
    assert (scores < math.inf).all()
    assert np.isfinite(model.distribution("a")).all()
    assert all(prob >= 0 for _, prob in model.predict("a b"))
    model.save(folder / "again.ngram")
    assert (ngram.load(folder / "again.ngram").score_many(sentences) == scores).all()
    model.save(folder / "again.arpa")
    assert set(ngram.load(folder / "again.arpa").vocabulary) == set(model.vocabulary)
    answered = set()
    for name, query in QUERIES.items():
        with suppress(ngram.NgramError):  # a file may allow no sentence at all
            query(model, smoothed, rng)
            answered.add(name)
    for made in model.pruned(size=len(model.vocabulary) + 4), ngram.mix([model, model]):
        assert (made.score_many(sentences) < math.inf).all()
    return answered


def test_fuzzed_files(tmp_path, monkeypatch):
    monkeypatch.setattr("ngram.generation.walks.STEPWISE_PATIENCE", 1_000)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    rounds, accepted = int(os.environ.get("FUZZ_ROUNDS", 300)), 0
    answers = Counter()
    for seed in range(rounds):
        rng = random.Random(seed)
        monkeypatch.setattr("ngram.io.files.BLOCK", rng.choice([64, 1 << 16]))
        (path := tmp_path / "fuzzed.arpa").write_bytes(mutated(rng))
        try:
            model = ngram.load(path)
        except ngram.NgramError as error:
            assert "fuzzed.arpa" in str(error)
            continue
        answers.update(question(model, rng, tmp_path))
        accepted += 1
    assert 0.1 < accepted / rounds < 0.9
    assert [name for name in QUERIES if answers[name] < accepted / 2] == []
