"""The matrix of words that share sentences, and what `fill` makes of it."""

import itertools
import json
import math
import pickle
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.ensemble import training
from ngram.generation import blanks
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, UNK, Vocabulary
from tests.tokens.test_subwords import KINDS


def term(word):
    return "".join(filter(str.isalnum, word.casefold()))


class Oracle:
    """The same figures from sets of strings."""

    def __init__(self, sentences, vocabulary):
        self.known, bags = set(vocabulary[len(MARKERS) :]), set()
        for tokens in sentences:
            terms = self.terms(tokens)
            parts = math.ceil(len(terms) / training.LONGEST_SENTENCE)
            bags.update(frozenset(part.tolist()) for part in np.array_split(terms, parts or 1))
        pairs, self.totals = Counter(), Counter()
        for bag in bags:
            for pair in itertools.permutations(bag, 2):
                pairs[pair] += (weight := min(1, training.FULL_WEIGHT_TERMS / len(bag)))
                self.totals[pair[0]] += weight
        self.pairs = Counter({pair: count for pair, count in pairs.items() if count > 1})
        self.paired = {first for first, _ in self.pairs}

    def terms(self, tokens):
        return [term(token) for token in tokens if token in self.known and term(token)]

    def share(self, a):
        return self.totals[a] / self.totals.total() if a in self.paired else 0

    def expected(self, a, b):
        return self.share(a) * self.share(b) * self.totals.total()

    def bonus(self, typed, fillings, are_choices):
        others = list(set(self.terms(typed)) & self.paired)
        total, scale = 0, min(1, blanks.MOST_TERMS / max(len(others), 1))
        for terms in map(self.terms, fillings):
            for a in terms:
                for b in others:
                    extra = (blanks.RARE_CHOICE_WEIGHT - blanks.WEIGHT) * are_choices
                    extra /= 1 + self.share(a) / blanks.COMMON_CHOICE
                    extra /= 1 + self.share(b) / blanks.COMMON_PARTNER
                    ratio = (self.pairs[a, b] + 1) / (self.expected(a, b) + 1)
                    total += 0 if a == b else (blanks.WEIGHT + extra) * math.log(ratio)
            others += terms
        return total * scale


def matrix_of(sentences, vocabulary, threads=1):
    columns = [[max(vocabulary.columns[word], UNK) for word in each] for each in sentences]
    ids = np.array([column for each in columns for column in (BOS, *each, EOS)], np.int32)
    return training.count_pairs(ids, vocabulary, threads)


@pytest.fixture(scope="module")
def oracle(mixture, seen):
    return Oracle(map(mixture.tokenizer.tokens, seen), mixture.vocabulary)


@pytest.mark.parametrize("seed", range(12))
def test_the_matrix_is_the_oracles_at_any_thread_count_and_in_any_order(seed, monkeypatch):
    monkeypatch.setattr(training, "FULL_WEIGHT_TERMS", 4)
    monkeypatch.setattr(training, "LONGEST_SENTENCE", 9)
    rng = random.Random(seed)
    words = [*"abcdefghijklmnop", "A", "b,", ".", "--", "Straße", "STRASSE"]
    vocabulary = Vocabulary([*MARKERS, *words])
    sentences = [
        rng.choices([*words, "folded"], k=rng.choice([0, 1, 2, 3, 5, 9, 10, 31]))
        for _ in range(seed * seed + 1)
    ]
    sentences += sentences[::3]
    matrix, oracle = matrix_of(sentences, vocabulary), Oracle(sentences, vocabulary)
    matrix.check(len(vocabulary))
    pairs = list(itertools.product(vocabulary[3:], repeat=2))
    columns = np.array([[vocabulary.columns[word] for word in pair] for pair in pairs], np.int32)
    first, second = matrix.terms_of(columns).T.copy()
    assert matrix.seen(first, second) == approx([oracle.pairs[term(a), term(b)] for a, b in pairs])
    expected = [oracle.expected(term(a), term(b)) for a, b in pairs]
    assert matrix.expected(first, second) == approx(expected, rel=1e-5)

    monkeypatch.setattr(training, "PRODUCTS_AT_ONCE", 10)
    rng.shuffle(sentences)
    for ours, theirs in zip(matrix, matrix_of(sentences, vocabulary, 3), strict=True):
        assert (ours.dtype, ours.tobytes()) == (theirs.dtype, theirs.tobytes())


def test_one_sentence_leaves_no_trace_however_often_it_is_copied():
    vocabulary = Vocabulary([*MARKERS, *"abcdxyz"])
    sentences = [list("abc"), list("abd")]
    without = matrix_of(sentences, vocabulary)
    matrix = matrix_of([*sentences, *[list("axyzxyz")] * 5], vocabulary)
    assert len(matrix.counts) == 1
    for name in "terms", "starts", "partners", "counts":
        assert np.array_equal(getattr(matrix, name), getattr(without, name))
    assert not matrix.shares[-3:].any()


def test_words_that_min_count_removed_leave_no_trace(seen):
    matrices = [
        ngram.train(
            [*seen, f"The {a} cat sat.", f"A {b} cat ran."], 2, min_count=3, ensemble=True
        ).ensemble.cooccurrences
        for a, b in [("quokka", "quokka"), ("CAT", "zebra")]
    ]
    assert all(map(np.array_equal, *matrices))


def test_a_long_line_has_only_pairs_that_are_near():
    words = [f"w{i}" for i in range(20_000)]
    matrix = matrix_of([words, ["w0", *words]], Vocabulary([*MARKERS, *words]))
    assert len(matrix.counts) < len(words) * training.LONGEST_SENTENCE / 2


@pytest.mark.parametrize("is_view", [False, True])
@pytest.mark.parametrize(
    ("template", "choices"),
    [
        ("The keeper climbed the ___ and lit the lamp .", None),
        ("The keeper climbed the ___ and lit the lamp .", ["stairs", "lamp", "quokka", "the", ","]),
        ("___ cat ate the ___ .", ["The grey", "bread", "fine quokka", "warm bread and bread"]),
        ("___ ___ ___", ["keeper", "lit the lamp", "<s>x", "<unk>"]),
        ("Zork ___ .", ["cat", "yak"]),
    ],
)
def test_fillings_are_the_best_of_an_enumeration(mixture, oracle, template, choices, is_view):
    model = mixture.adaptive() if is_view else mixture
    if is_view:
        model.observe("The keeper climbed the quokka. It was a fine quokka.")
    typed = [word for word in template.split() if word != "___"]
    options = [[word] for word in mixture.vocabulary[3:]]
    if choices:
        options = list(map(model.tokenizer.tokens, choices))
    expected = {}
    for fillings in itertools.product(options, repeat=template.count("___")):
        rest = iter(fillings)
        tokens = [t for word in template.split() for t in (next(rest) if word == "___" else [word])]
        expected[*tokens,] = model.score(tokens) + oracle.bonus(typed, fillings, bool(choices))
    found = model.fill(template, 8, choices=choices)
    best = sorted(expected.values(), reverse=True)[:8]
    assert [each.logprob + each.affinity for each in found] == approx(best, abs=1e-4)
    assert [expected[*each.tokens,] for each in found] == approx(best, abs=1e-4)


def test_a_long_text_is_scaled_down(mixture, oracle, seen, monkeypatch):
    monkeypatch.setattr("ngram.generation.blanks.IDS_AT_ONCE", 10)
    typed = mixture.tokenizer.tokens(" ".join(seen[:40]))
    assert len(set(oracle.terms(typed))) > 2 * blanks.MOST_TERMS
    for each in mixture.fill([*typed, "___"], choices=["lamp", "bread", "sea"]):
        bonus = oracle.bonus(typed, [each.tokens[-1:]], True)
        assert each.logprob == approx(mixture.score(each.tokens))
        assert each.affinity == approx(bonus, abs=1e-4)


def test_a_word_far_from_the_blank_decides_it():
    rng = random.Random(0)
    filler = [f"w{i}" for i in range(60)]
    pairs = [("baker", "loaf"), ("sailor", "boat")] * 60
    corpus = [[who, *rng.sample(filler, 6), what] for who, what in pairs]
    corpus += [rng.sample(filler, 8) for _ in range(500)]
    model = ngram.train(corpus, 3, ensemble=True)
    for who, what in pairs[:2]:
        text = f"{who} w1 w2 w3 w4 w5 w6 ___"
        assert model.fill(text, 1, choices=["loaf", "boat"])[0].tokens[-1] == what
        assert model.fill(text, 1)[0].tokens[-1] == what


def test_a_saved_or_pickled_ensemble_fills_the_same(mixture, tmp_path):
    mixture.save(tmp_path / "m")
    text = "The keeper climbed the ___ and lit the lamp."
    for copy in ngram.load(tmp_path / "m"), pickle.loads(pickle.dumps(mixture)):
        assert copy.fill(text, 9) == mixture.fill(text, 9)


def test_a_subword_ensemble_pairs_its_subwords(seen, tmp_path):
    letters = sorted(set("".join(seen)) - {" "})
    whole = sorted({word for sentence in seen for word in sentence.split() if len(word) < 5})
    pieces = dict.fromkeys(["[UNK]", *whole, *letters, *(f"##{letter}" for letter in letters)])
    spec = KINDS["wordpiece"] | {"version": "1.0", "added_tokens": []}
    spec["model"] = spec["model"] | {"vocab": {piece: i for i, piece in enumerate(pieces)}}
    (path := tmp_path / "tokenizer.json").write_text(json.dumps(spec), "utf-8")
    model = ngram.train(seen, 3, tokenizer=f"hf:{path}", ensemble=True)
    oracle = Oracle(map(model.tokenizer.tokens, seen), model.vocabulary)
    typed = model.tokenizer.tokens("He lit the")
    found = model.fill("He lit the ___", choices=["lamp", "harbour"])
    assert {each.text for each in found} == {"He lit the lamp", "He lit the harbour"}
    for each in found:
        bonus = oracle.bonus(typed, [each.tokens[len(typed) :]], True)
        assert each.logprob == approx(model.score(each.tokens))
        assert each.affinity == approx(bonus, abs=1e-4)


def test_without_the_matrix_fillings_are_ranked_by_score(seen):
    old = ngram.load(Path(__file__).parents[1] / "formats" / "format-2-ensemble.model")
    letters = ngram.train(seen, 3, tokenizer="chars", ensemble=True)
    for model in old, letters:
        assert model.ensemble.members
        assert model.ensemble.cooccurrences is None
        for each in model.fill("The ___ came into the harbour.", choices=["ferry", "cat"]):
            assert (each.logprob, each.affinity) == (approx(model.score(each.tokens)), 0)
