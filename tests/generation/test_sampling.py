import multiprocessing
import os
import random
import re
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.generation.conditions import Conditions, Decoding, compile_rules
from ngram.generation.walkers import GuidedWalker
from ngram.generation.walks import AnchoredWalker
from tests.oracle import EOS, assert_drawn_from, pair, random_corpus

STYLES = [
    {},
    {"temperature": 0.5},
    {"temperature": 2, "top_k": 3},
    {"top_p": 0.8},
    {"top_k": 4, "top_p": 0.9},
]


def drawn(model, n, prompt, **options):
    return [tuple(text.split()) for text in model.sample(n, prompt, seed=0, raw=True, **options)]


def ending_chance(oracle, prompt, **style):
    """How likely a walk is to end at all; top-k can shut some in a loop."""
    mass, ended = {oracle.context(prompt): 1.0}, 0.0
    for _ in range(400):
        later = defaultdict(float)
        for context, chance in mass.items():
            for word, prob in oracle.steps(context, **style).items():
                if word == EOS:
                    ended += chance * prob
                else:
                    later[oracle.context([*context, word], bos=False)] += chance * prob
        mass = later
    return ended


@pytest.mark.parametrize("smoothed", [False, True])
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("order", "options", "prompt"),
    [(1, {}, []), (2, {"epsilon": 0.4}, ["z"]), (3, {"min_count": 9}, []), (4, {}, ["b", "a"])],
)
def test_frequencies_match_the_distribution(smoothed, style, order, options, prompt):
    model, oracle = pair(random_corpus(order, sentences=40, longest=3), order, **options)
    style = {**style, "smoothed": smoothed}
    assert ending_chance(oracle, prompt, **style) == approx(1)
    assert_drawn_from(drawn(model, 6_000, prompt, **style), oracle.sentences(prompt, 5, **style))


def meets(words, contains=(), ends_with="", avoid=(), min_words=0, max_words=99):
    text = f" {' '.join(words)} "
    return (
        all(f" {phrase} " in text for phrase in contains)
        and not any(f" {phrase} " in text for phrase in avoid)
        and (not ends_with or re.search(rf" {ends_with} (\. )*$", text))
        and min_words <= len(words) <= max_words
    )


CONDITIONS = [
    {"max_words": 3},
    {"min_words": 4, "max_words": 5},
    {"contains": ["c"], "max_words": 5},
    {"contains": ["a", "b", "c", "."], "max_words": 5},
    {"contains": ["a b"], "avoid": ["c", "b b"], "max_words": 5},
    {"ends_with": "a a", "max_words": 5},
    {"ends_with": "b", "contains": ["c"], "avoid": ["."], "min_words": 3, "max_words": 5},
]


@pytest.fixture(params=["rejection", "backward pass"])
def method(request, monkeypatch):
    rejecting = request.param == "rejection"
    monkeypatch.setattr("ngram.generation.walks.STEPS_AN_ENTRY", 1e9 if rejecting else -1)
    monkeypatch.setattr("ngram.generation.walkers.ROUND", 50_000 if rejecting else 10)


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"smoothed": True},
        {"smoothed": True, "temperature": 0.6},
        {"top_k": 4, "temperature": 2},
    ],
)
@pytest.mark.parametrize("conditions", CONDITIONS)
def test_conditioned_frequencies_match_the_enumeration(method, style, conditions):
    corpus = [*random_corpus(1, "ab.c", 60, 5), ["a", "once", "b"], ["c", "c", "rare"]]
    for order, prompt in (2, []), (3, ["a"]):
        model, oracle = pair(corpus, order, min_count=2)
        sentences = oracle.sentences(prompt, 5, **style)
        allowed = {words: p for words, p in sentences.items() if meets(words, **conditions)}
        expected = {words: prob / sum(allowed.values()) for words, prob in allowed.items()}
        assert_drawn_from(drawn(model, 3_000, prompt, **style, **conditions), expected)


@pytest.mark.parametrize("smoothed", [False, True])
@pytest.mark.parametrize("conditions", [{"contains": ["c"]}, {"ends_with": "b", "min_words": 3}])
def test_with_no_upper_bound_too(method, smoothed, conditions):
    model, oracle = pair(random_corpus(5, "abc", 40, 3), 3)
    allowed = {
        words: prob
        for words, prob in oracle.sentences([], 9, smoothed=smoothed).items()
        if meets(words, **conditions)
    }
    expected = {words: prob / sum(allowed.values()) for words, prob in allowed.items()}
    samples = drawn(model, 8_000, [], smoothed=smoothed, **conditions)
    assert all(meets(words, **conditions) for words in samples)
    assert_drawn_from([words for words in samples if len(words) <= 9], expected)


@pytest.mark.parametrize("order", [2, 3, 5])
@pytest.mark.parametrize("conditions", CONDITIONS[2:])
def test_walks_grown_from_a_word_match_the_enumeration(monkeypatch, order, conditions):
    for name in "MANY_CONTEXTS", "COMMON_WORDS":
        monkeypatch.setattr(f"ngram.generation.walks.{name}", 0)
    grown, grow = [], AnchoredWalker.walks
    monkeypatch.setattr(AnchoredWalker, "walks", lambda *how: grown.append(grow(*how)) or grown[-1])
    monkeypatch.setattr("ngram.generation.walks.STEPS_AN_ENTRY", 1e9)
    model, oracle = pair(random_corpus(1, "ab.c", 300, 5), order)
    allowed = {
        words: p for words, p in oracle.sentences([], 5).items() if meets(words, **conditions)
    }
    expected = {words: prob / sum(allowed.values()) for words, prob in allowed.items()}
    assert_drawn_from(drawn(model, 3_000, [], **conditions), expected)
    assert sum(len(walks.split()) for walks in grown) >= 3_000


def test_long_walks_are_conditioned_exactly():
    # Each token is "x" with chance p and the end with chance q, so a sentence of n tokens has
    # chance (1 - q)^n q, and ((1 - q)^n - (1 - q - p)^n) q with an "x" in it.
    model = ngram.train([["a"] * 49] * 999 + [["a"] * 48 + ["x"]], 1, tokenizer="whitespace")
    p, q, n = 1 / 50_000, 1 / 50, np.arange(5_000)
    weights = (1 - q) ** n - (1 - q - p) ** n
    expected = np.bincount(n // 20, weights / weights.sum())
    lengths = [len(words) // 20 for words in drawn(model, 5_000, [], contains="x")]
    assert_drawn_from(lengths, dict(enumerate(expected)))


def test_conditions_far_below_the_smallest_float_are_met():
    model = ngram.train(["a"] * 99 + ["a a"], 2)
    assert model.sample(1, min_words=500, max_words=500) == [" ".join("a" * 500)]


def test_a_seed_fixes_the_text_at_any_thread_count(story, monkeypatch, small_chunks):
    def samples(threads):
        monkeypatch.setattr("os.sched_getaffinity", lambda _: range(threads), raising=False)
        model = ngram.train(story[:80], threads=threads)
        options = {}, {"smoothed": True}, {"contains": ["cat", "lamp"]}
        return [model.sample(20, seed=3, **each) for each in options]

    assert samples(1) == samples(4)


def test_seeds_differ_and_more_samples_extend_fewer(harbour):
    assert harbour.sample(3, seed=1) == harbour.sample(40, seed=1)[:3] != harbour.sample(3, seed=2)
    assert harbour.sample(20) != harbour.sample(20)
    assert harbour.sample(0) == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_draw_differently(harbour):
    def draws():
        return harbour.sample(5), [harbour.sample(raw=True) for _ in range(3)]

    for _ in range(5):
        draws()
        context = multiprocessing.get_context("fork")
        results = context.SimpleQueue()
        for _ in range(2):
            context.Process(target=lambda queue: queue.put(draws()), args=[results]).start()
        first, second = results.get(), results.get()
        assert first[0] != second[0] and first[1] != second[1]


def test_single_draws_without_a_seed_follow_the_distribution(monkeypatch):
    monkeypatch.setattr("ngram.runtime.randomness._UNSEEDED", random.Random(0))
    model, oracle = pair(random_corpus(2, sentences=40, longest=3), 2)
    texts = [model.sample(raw=True)[0] for _ in range(4_000)]
    assert_drawn_from([tuple(text.split()) for text in texts], oracle.sentences([], 5))


def test_temperature_zero_takes_the_best_step(pets):
    model = ngram.train(pets, 2)
    for options in {"temperature": 0}, {"top_k": 1}, {"top_p": 0}:
        assert model.sample(3, **options) == ["i like cats"] * 3
    assert set(model.sample(50, temperature=1e-4, smoothed=True)) == {"i like cats", "i like dogs"}


@pytest.mark.parametrize("smoothed", [False, True])
def test_a_sample_that_cannot_end_is_an_error(smoothed):
    with pytest.raises(ngram.NgramError, match="top_k"):
        ngram.train(["a a a a a a a a"], 2).sample(top_k=1, smoothed=smoothed)


def test_a_loop_at_a_low_temperature_is_named():
    with pytest.raises(ngram.NgramError, match="raise the temperature"):
        ngram.train(["la la la la la end"], 2).sample(contains="end", temperature=0.02)


def test_dead_ends_are_errors(pets):
    with pytest.raises(ngram.NgramError, match="cannot reach the end"):
        ngram.train(["a a x"], 2, min_count=2).sample()
    with pytest.raises(ngram.NgramError, match="smoothed=False"):
        ngram.train(pets, smoothing="mle").sample(prompt="zebras", smoothed=True)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"contains": "zebras"}, "contains asks for 'zebras'"),
        ({"contains": "Dogs"}, "try 'dogs'"),
        ({"contains": list("abcde")}, "at most 4"),
        ({"ends_with": "zebras"}, "ends_with asks for 'zebras'"),
        ({"contains": ["dogs", "cats"], "max_words": 9}, "meets contains;"),
        ({"contains": "dogs", "avoid": "like", "min_words": 2}, "contains together with avoid;"),
        ({"ends_with": "like", "contains": "i"}, "meets ends_with;"),
        ({"max_words": 2, "avoid": "cats"}, "meets max_words;"),
        ({"min_words": 4}, "meets min_words;"),
        ({"min_words": 4, "max_words": 3}, "above max_words"),
        ({"prompt": "i like", "max_words": 1}, "the prompt has 2 tokens"),
        ({"prompt": "i like", "avoid": "i"}, "avoid rules out the prompt"),
        ({"max_chars": 5}, "max_chars of 5"),
        ({"novel": True}, "novel was not met"),
        ({"avoid": ""}, "avoid has no words"),
        ({"temperature": -1}, "temperature"),
        ({"top_k": 0}, "top_k"),
        ({"top_p": 1.5}, "top_p"),
        ({"seed": -1}, "seed"),
    ],
)
def test_what_cannot_be_met_is_named(pets, conditions, message):
    with pytest.raises(ngram.NgramError, match=message):
        ngram.train(pets, 2).sample(**conditions)


def test_a_table_past_the_limit_is_never_allocated(harbour, monkeypatch):
    monkeypatch.setattr("ngram.generation.walkers.MAX_TABLE_BYTES", 1000)
    monkeypatch.setattr("ngram.generation.walks.PATIENCE", 100_000)
    assert all(len(text.split()) <= 8 for text in harbour.sample(50, max_words=8))
    with pytest.raises(ngram.NgramError, match=r"min_words.*limit"):
        harbour.sample(min_words=900)


def test_the_prompt_counts_towards_the_conditions(pets):
    model = ngram.train(pets, 2)
    found = model.sample(9, "Zebras like", contains=["Zebras", "dogs"], ends_with="like dogs!")
    assert found == ["Zebras like dogs"] * 9


def test_a_required_mark_is_never_dropped_as_a_stray(harbour):
    assert all('"' in text for text in harbour.sample(200, contains='"', seed=0))
    with pytest.raises(ngram.NgramError, match="never had its partner"):
        ngram.train(["a ( b"]).sample(contains="(", raw=True)


def test_max_chars_keeps_whole_sentences(pets):
    assert set(ngram.train(pets).sample(60, max_chars=11, seed=0)) == set(pets[:2])


def test_novel_samples_are_never_copies_even_after_loading(story, harbour, tmp_path):
    def bare(texts):
        return {text.replace('"', "") for text in texts}

    harbour.save(tmp_path / "m")
    assert bare(harbour.sample(500, seed=0, raw=True)) & bare(story)
    assert not bare(ngram.load(tmp_path / "m").sample(2_000, seed=0, novel=True)) & bare(story)
    assert not bare(harbour.sample(2_000, seed=0, novel=True, raw=True)) & bare(story)
    assert all(map(harbour.is_copy, story))


def test_novel_keeps_the_proportions_of_the_rest():
    corpus = random_corpus(2, "abc", 8, 3)
    model, oracle = pair(corpus, 2)
    rest = {w: p for w, p in oracle.sentences([], 4).items() if list(w) not in corpus}
    expected = {words: prob / sum(rest.values()) for words, prob in rest.items()}
    assert_drawn_from(drawn(model, 3_000, [], novel=True, max_words=4), expected)


def test_a_character_model_makes_names():
    names = ["anna", "annette", "hannah", "joanna", "johanne", "nanette", "janet"]
    model = ngram.train(names, tokenizer="chars")
    options = {"contains": "nn", "ends_with": "et", "avoid": ["h"], "max_words": 9, "novel": True}
    for name in model.sample(30, "j", seed=0, **options):
        assert re.fullmatch(r"(?=.*nn)j[^h]{,6}et", name)


def test_a_stanza_model_writes_stanzas(tmp_path):
    (tmp_path / "verse").write_text(
        "The tide is in,\nthe lamp is lit.\n\nThe day is done,\nwe sit."
    )
    model = ngram.train(ngram.read(tmp_path / "verse", split="stanzas"))
    assert model.sample(1, contains="tide", ends_with="sit") == ["The tide is in,\nwe sit."]
    assert (
        model.complete("The day is done,\nthe", 1, raw=True)[0].text
        == "The day is done,\nthe lamp is lit."
    )
    assert model.evaluate(ngram.read(tmp_path / "verse")).sentences == 2


@pytest.mark.parametrize(("order", "min_count"), [(1, 1), (2, 1), (3, 3)])
def test_the_chain_of_a_model_gives_its_mean_sentence_length(story, order, min_count):
    model = ngram.train(story, order, tokenizer="whitespace", min_count=min_count)
    chain = model.chain()
    lengths = np.array([len(text.split()) for text in model.sample(20_000, seed=0, raw=True)])
    steps = chain.passage(("<s>",)[: order - 1], ["</s>"])
    assert steps - 1 == approx(lengths.mean(), abs=4 * lengths.std() / len(lengths) ** 0.5)


@pytest.mark.parametrize("smoothed", [False, True])
def test_the_chances_settle_where_walks_circle_for_long(smoothed):
    # Plain sweeps would need some 80,000 to settle. The answer is that of a dense linear system.
    model, oracle = pair([["a"] * 4_000 + ["b"] * 3_000 + ["c"], ["a"] * 4_000], 2)
    contexts = ["<s>", "a", "b", "c"]
    steps = [oracle.steps((context,), smoothed=smoothed) for context in contexts]
    moves = np.array([[step.get(word, 0) * (word != "c") for word in contexts] for step in steps])
    expected = np.linalg.solve(np.eye(4) - moves, [step.get(EOS, 0) for step in steps])

    rules = compile_rules(Conditions(avoid=frozenset({("c",)})), model.vocabulary, [])
    walker = GuidedWalker(model._words, Decoding(smoothed), rules, model.start(), None)
    assert walker.chance == approx(expected[0], rel=1e-4)


def test_little_address_space_gives_the_same_samples(story, monkeypatch):
    expected = ngram.train(story).sample(200, seed=1, raw=True)
    monkeypatch.setattr("ngram.generation.steps.address_space", SimpleNamespace(room=lambda: 0))
    assert ngram.train(story).sample(200, seed=1, raw=True) == expected
