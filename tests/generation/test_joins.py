"""Samples that are joins of kept sentences, and the index that they are found with."""

import logging
import random
import re

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.generation.choosing import NEAR_COPY, NEW, CopyFinder
from ngram.generation.conditions import (
    FAILED,
    Blocklists,
    are_met,
    choose_conditions,
    compile_rules,
)
from ngram.generation.endings import PIECE, UNIT
from tests.oracle import random_corpus

CYRILLIC = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "абцдефгхийклмнопщрстувшжызАБЦДЕФГХИЙКЛМНОПЩРСТУВШЖЫЗ",
)


def words_of(text):
    return re.findall(r"\w[\w'-]*", text)


def is_near_copy(words, sentences):
    size = min(int(min(0.7 * len(words), 15)) + 1, len(words))
    runs = (f" {' '.join(words[i : i + size])} " for i in range(len(words) - size + 1))
    text = "\n".join(f" {' '.join(sentence)} " for sentence in sentences)
    return any(run in text for run in runs)


@pytest.fixture(scope="module")
def model(story):
    return ngram.train(story)


@pytest.fixture
def no_walks(monkeypatch):
    monkeypatch.setattr("ngram.generation.sample.WalkSource", None)


@pytest.mark.parametrize("alphabet", [{}, CYRILLIC], ids=["latin", "cyrillic"])
def test_a_sample_is_the_start_of_one_sentence_and_the_end_of_another(story, alphabet, no_walks):
    story = [sentence.translate(alphabet) for sentence in story]
    model = ngram.train(story)
    real = [[token for token in model.tokenizer.tokens(each) if token != '"'] for each in story]
    starts = {tuple(tokens[:i]) for tokens in real for i in range(len(tokens))}
    ends = {tuple(tokens[i:]) for tokens in real for i in range(len(tokens))}
    texts = model.sample(150, seed=0)
    for text in texts:
        tokens = tuple(token for token in model.tokenizer.tokens(text) if token != '"')
        assert any(tokens[:i] in starts and tokens[i - 1 :] in ends for i in range(len(tokens)))
        assert not is_near_copy(words_of(text), map(words_of, story))
    assert len(set(texts)) >= 147
    assert np.mean([len(text.split()) for text in texts]) > 11
    assert 0 < np.mean(['"' in text for text in texts]) < 2 * np.mean(['"' in s for s in story])


@pytest.mark.parametrize(
    "options",
    [
        {"prompt": "The baker"},
        {"prompt": "Priya walked down to the harbour and"},
        {"contains": "umbrella"},
        {"contains": ["cat", "the box"]},
        {"contains": "kettle", "prompt": "Mr. Finch"},
        {"contains": "kettle", "temperature": 0.6},
        {"ends_with": "the sea", "avoid": ["keeper", "looked at"]},
        {"min_words": 20},
        {"max_words": 9},
    ],
    ids=str,
)
def test_joins_meet_conditions(model, options, no_walks):
    for text in model.sample(4, seed=0, **options):
        wanted = options.get("contains", [])
        assert all(each in text for each in ([wanted] if isinstance(wanted, str) else wanted))
        assert text.startswith(options.get("prompt", ""))
        assert text.rstrip('.?!"').endswith(options.get("ends_with", ""))
        assert not any(each in text for each in options.get("avoid", []))
        size = len(model.tokenizer.tokens(text))
        assert options.get("min_words", 0) <= size <= options.get("max_words", 99)


@pytest.mark.parametrize("options", [{}, {"prompt": "The baker"}, {"temperature": 0.7}], ids=str)
def test_a_rare_word_of_no_kept_sentence_needs_no_walk(story, monkeypatch, no_walks, options):
    monkeypatch.setattr("ngram.tokens.kept.MAX_TOKENS", 3_000)
    for name in "walks.SLOW_CONTEXTS", "walks.MANY_CONTEXTS", "walks.COMMON_WORDS":
        monkeypatch.setattr(f"ngram.generation.{name}", 0)
    full = ngram.train(story)
    kept = set(full.vocabulary.spell(full._contents.sentences.ids))
    lacking = [word for word in full.vocabulary[3:] if word not in kept and word.islower()]
    for model in full, full.compact():
        for word in lacking[::25]:
            [text] = model.sample(contains=word, seed=0, **options)
            assert word in words_of(text) and text.startswith(options.get("prompt", ""))


@pytest.mark.parametrize("keep_sentences", [True, False])
def test_max_words_counts_the_quotes_that_are_added(story, keep_sentences):
    model = ngram.train(story, keep_sentences=keep_sentences)
    texts = model.sample(200, seed=0, max_words=8)
    assert any('"' in text for text in texts)
    assert max(len(model.tokenizer.tokens(text)) for text in texts) == 8


@pytest.mark.parametrize(
    "options",
    [{}, {"sentences": 3}, {"sentences": 3, "raw": True}, {"contains": "cat"}, {"order": 2}],
    ids=str,
)
def test_a_longer_request_extends_a_shorter_one(model, options):
    texts = model.sample(12, seed=3, **options)
    assert all(model.sample(n, seed=3, **options) == texts[:n] for n in (1, 5))


def test_a_longer_paragraph_extends_a_shorter_one(model):
    [short], [long] = (model.sample(seed=3, sentences=size) for size in (3, 5))
    assert long.startswith(short) and long != short


def test_a_low_temperature_favours_common_words(model):
    def mean_rank(temperature):
        texts = model.sample(60, seed=0, temperature=temperature)
        columns = [
            model.vocabulary.index(word)
            for text in texts
            for word in words_of(text)[1:-1]
            if word in model.vocabulary
        ]
        return np.log(columns).mean()

    assert mean_rank(0.4) < mean_rank(1) < mean_rank(9)


# The story has "umbrella" once, and a walk that reaches it is a near-copy.
@pytest.mark.parametrize(("keep_sentences", "word"), [(True, "umbrella"), (False, "rope")])
def test_a_reply_keeps_to_the_subject(story, keep_sentences, word, caplog):
    model = ngram.train(story, keep_sentences=keep_sentences)
    message = f"Is the {word.title()} by the sea?"
    replies = [model.sample(seed=seed, about=message)[0] for seed in range(6)]
    assert sum(word in text for text in replies) >= 4
    assert sum(word in text for text in model.sample(6, seed=0)) <= 1
    with caplog.at_level(logging.INFO, "ngram"):
        assert model.sample(3, seed=0, about="Zzz?") == model.sample(3, seed=0)
    assert "knows no word of about" in caplog.text
    with pytest.raises(ngram.NgramError, match="drop one of the two"):
        model.sample(about="rope", raw=True)


def test_each_sentence_of_a_paragraph_is_about_those_before_it(model):
    def overlap(first, second):
        telling = {word for word in words_of(first) if word in model.vocabulary[60:]}
        return bool(telling.intersection(words_of(second)))

    paragraphs = [model.sample(seed=seed, sentences=2)[0] for seed in range(40)]
    firsts = [model.sample(seed=seed)[0] for seed in range(41)]
    seconds = map(str.removeprefix, paragraphs, firsts)
    assert sum(map(overlap, firsts, seconds)) > 2 * sum(map(overlap, firsts, firsts[1:]))


def test_a_blend_writes_like_each_part_by_its_weight(story):
    parts = ngram.train(story), ngram.train([each.translate(CYRILLIC) for each in story])
    for blend, least, most in (ngram.merge(parts), 0.3, 0.7), (ngram.mix(parts, [9, 1]), 0.75, 1):
        assert least < np.mean([text.isascii() for text in blend.sample(100, seed=0)]) <= most


def test_sources_account_for_a_sample(model, story):
    for text in model.sample(40, seed=0):
        first, *others = model.sources(text)
        [second] = others or [first]  # one sentence may have both parts
        assert first in story and second in story
        words, head, tail = map(words_of, (text, first, second))
        assert any(
            words[:i] == head[:i] and words[i:] == tail[i - len(words) :] for i in range(len(words))
        )
    assert model.sources(f"{story[5]} {story[0]}") == [story[5], story[0]]
    assert model.sources(story[0].split()[:5]) == [story[0]]
    assert model.sources("Zebras juggle the onions.") == model.sources("") == []


@pytest.mark.parametrize("seed", range(3))
def test_near_copies_are_told_exactly(seed):
    corpus = random_corpus(seed, "abcdefg,", 60, 12)
    model = ngram.train(corpus, 2, tokenizer="whitespace")
    finder, verdicts = CopyFinder(model._contents, 1.0), set()
    real = [[word for word in tokens if word != ","] for tokens in corpus]
    for text in model.sample(200, seed=0, raw=True, max_words=11):
        if words := text.replace(",", "").split():
            ids = np.array([model.vocabulary.index(token) for token in text.split()], np.int32)
            verdicts.add(verdict := finder.verdict(ids, is_walk=True) == NEAR_COPY)
            assert verdict == is_near_copy(words, real)
    assert verdicts == {True, False}


@pytest.mark.parametrize("kind", ["mixed", "pruned", "imported", "unkept"])
def test_models_without_counts_or_sentences_seldom_copy(story, model, tmp_path, kind):
    model.save(tmp_path / "m.arpa")
    other = {
        "mixed": lambda: ngram.mix([ngram.train(story[:200]), ngram.train(story[200:])]),
        "pruned": lambda: model.pruned(size=6_000),
        "imported": lambda: ngram.load(tmp_path / "m.arpa"),
        "unkept": lambda: ngram.train(story, keep_sentences=False),
    }[kind]()
    real = list(map(words_of, story))
    assert sum(is_near_copy(words_of(text), real) for text in other.sample(200, seed=0)) < 10


def test_runs_are_described_by_their_tokens(model):
    index = model._words.index
    lexicon, places = index.lexicon, np.flatnonzero(index.ids > 2)[::37]
    described = index.describe(places)
    for i, place in enumerate(places):
        first, stop = index.offsets[index.numbers(place) + np.arange(2)]
        clause = max(p for p in range(first, place) if lexicon.roles[index.rows[p]] > PIECE)
        for runs, span in zip(
            described, [(first, place), (clause, place), (place, stop - 1)], strict=True
        ):
            rows = index.rows[slice(*span)]
            figures = lexicon.figures[rows].sum(axis=0) * UNIT
            assert [column[i] for column in runs[:5]] == approx(figures[:5])
            assert runs.topic[i] * runs.focus[i] * max(figures[0], 1) == approx(
                figures[5:], abs=1e-4
            )
            assert runs.classes[i] == np.bitwise_or.reduce(lexicon.class_bits[rows])
            assert runs.common_words[i] == np.bitwise_or.reduce(lexicon.word_bits[rows])


def test_words_that_are_used_alike_share_a_class():
    rng, kinds = random.Random(0), [[f"{kind}{i}" for i in range(40)] for kind in "abcd"]
    corpus = [
        ["the", *map(rng.choice, kinds[:2]), "to", *map(rng.choice, kinds[2:])]
        for _ in range(3_000)
    ]
    model = ngram.train(corpus)
    lexicon = model._words.index.lexicon
    classes = [
        {lexicon.classes[lexicon.rows[model.vocabulary.index(w)]] for w in kind} for kind in kinds
    ]
    assert len(set().union(*classes)) == sum(map(len, classes))


def test_many_texts_are_held_to_the_rules_at_once():
    model, rng = (
        ngram.train(random_corpus(0, "ab.c"), tokenizer="whitespace"),
        np.random.default_rng(0),
    )
    conditions = {
        "contains": "a b",
        "ends_with": "c",
        "avoid": "b b",
        "min_words": 3,
        "max_words": 7,
    }
    rules = compile_rules(
        choose_conditions(Blocklists(model._contents), **conditions),
        model.vocabulary,
        [],
    )
    ids, starts = rng.integers(3, 7, 300).astype(np.int32), rng.integers(290, size=(2, 2_000))
    stops = starts + rng.integers(6, size=starts.shape)

    def is_met(words):
        state = 0
        for word in words:
            if (state := rules.moves[state, rules.kinds[word]]) == FAILED:
                return False
        return rules.accepts[state] and 3 <= len(words) <= 7

    expected = [is_met([*ids[a:b], *ids[c:d]]) for a, c, b, d in zip(*starts, *stops, strict=True)]
    assert any(expected)
    assert (
        are_met(rules, [(ids, starts[0], stops[0]), (ids, starts[1], stops[1])]).tolist()
        == expected
    )


def test_where_joins_run_out_other_sentences_come_before_repeats(harbour):
    assert len(set(harbour.sample(20, seed=1, contains="the lamp", max_words=9))) == 20
    assert len(set(harbour.sample(2_000, seed=1))) == 2_000


def test_paragraphs_have_no_more_speech_than_single_samples(harbour):
    single = "".join(harbour.sample(200, seed=1)).count('"')
    assert "".join(harbour.sample(40, seed=1, sentences=5)).count('"') < 1.3 * single


def test_a_character_model_cannot_reply():
    with pytest.raises(ngram.NgramError, match="tokens are characters"):
        ngram.train(["anna", "bella"], tokenizer="chars").sample(about="bell")


def test_a_sentence_too_long_to_keep_is_still_not_copied(story):
    long = " ".join(story[:150])
    model = ngram.train([long, *story[150:]])
    assert model.sources(long[:200]) != [long]
    ids = model.vocabulary.columns.of_many(model._contents.tokenizer.tokens(story[1]))
    assert model._sampler._style.copies.verdict(ids, is_walk=True) != NEW


def test_a_merge_says_when_it_loses_the_sentences(story, harbour, caplog):
    bare = ngram.train(story[:50], 3, keep_sentences=False)
    with caplog.at_level(logging.INFO, "ngram"):
        ngram.merge([bare, bare])
        assert "keeps no sentences" not in caplog.text
        ngram.merge([harbour, bare])
    assert "keeps no sentences" in caplog.text


def test_a_beam_stays_narrow_where_stops_follow_stops():
    model = ngram.train(["Hi!", "What?!", "No...", "Oh!!", "Why??"])
    assert all(len(each.tokens) >= 60 for each in model.complete("Hi", min_words=60))


def test_a_completion_neither_opens_nor_ends_with_a_pause(story):
    model = ngram.train([*story, *["The baker said,"] * 30], keep_sentences=False)
    assert not any(each.text.endswith(",") for each in model.complete("The baker", k=10))
    assert all(each.text[0] not in ",." for each in model.complete("", bos=False))
