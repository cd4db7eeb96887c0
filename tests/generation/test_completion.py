"""What `complete` does by default. tests/generation/test_exact_completion.py has `raw`."""

import pickle
import re

import pytest
from pytest import approx

import ngram

PROMPTS = [
    "",
    "The grey",
    "The grey cat",
    "The keeper ",
    "The keeper w",
    "Zebras juggle",
    "sea the at",
    "And so, after all that, the  KEEPER (he) looked at",
    "It was late.",
    "It was late.\n",
    "He said (and",
]
VERSE = ["The day is done,\nthe lamp is lit.", "The night is long,\nthe sea is grey."]


def words_of(text):
    return re.findall(r"\w[\w'-]*", text.lower())


@pytest.fixture(
    scope="module",
    params=[
        "kneser-ney",
        "add-epsilon",
        "mle",
        "katz",
        "stupid-backoff",
        "unigram",
        "order 5",
        "folded",
        "chat",
        "chars",
        "imported",
        "pruned",
        "unkept",
        "ensemble",
        "view",
    ],
)
def model(request, story, harbour, tmp_path_factory):
    match request.param:
        case "unigram" | "order 5":
            return ngram.train(story, 1 if request.param == "unigram" else 5)
        case "folded":
            return ngram.train(story, min_count=2)
        case "chat":
            return ngram.train(story, lowercase=True, punctuation=False)
        case "chars":
            return ngram.train(story, 7, tokenizer="chars")
        case "imported":
            harbour.save(path := tmp_path_factory.mktemp("arpa") / "harbour.arpa")
            return ngram.load(path, tokenizer="words")
        case "pruned":
            return harbour.pruned(size=2_000)
        case "unkept":
            return ngram.train(story, keep_sentences=False)
        case "ensemble":
            return request.getfixturevalue("mixture")
        case "view":
            view = harbour.adaptive()
            view.observe("The quokka ate the bread. The grey quokka slept.")
            return view
    return ngram.train(story, smoothing=request.param)


def test_every_model_gives_k_results_that_begin_differently(model):
    for prompt in PROMPTS:
        found = model.complete(prompt, 4)
        assert len({tuple(words_of(each.added)[:2]) for each in found}) == 4
        if not prompt.endswith(" w") and not model.tokenizer.is_characters:
            assert len({tuple(words_of(each.added)[:1]) for each in found}) == 4
        for each in found:
            assert each.text == prompt + each.added
            assert "<" not in each.text
            assert each.text.count('"') % 2 == 0
            assert each.text.count("(") == each.text.count(")") or not model.tokenizer.punctuation
            assert -1000 < each.logprob < 0


def test_results_do_not_depend_on_earlier_calls(model):
    fresh = pickle.loads(pickle.dumps(model))
    model.complete("The", 9, max_words=12)
    assert model.complete("The keeper") == fresh.complete("The keeper")


def test_conditions_are_met(model):
    size = 5 if model.tokenizer.is_characters else 1
    for least, most in (0, 4 * size), (12 * size, None), (7 * size, 7 * size):
        found = model.complete("The keeper", min_words=least, max_words=most)
        assert len(found) == 3
        assert all(least <= len(each.tokens) <= (most or 999) for each in found)
    for each in model.complete("Then the keeper", 5, avoid=["the", "looked at", "was"]):
        assert not re.search(r"\b(the|looked at|was)\b", each.added)


def test_results_are_whole_sentences_with_real_and_varied_endings(seen, unseen):
    model = ngram.train(seen)
    prompts = {" ".join(str(sentence).split()[:3]) for sentence in unseen[:80]}
    found = [each for prompt in prompts for each in model.complete(prompt)]
    assert all(each.text.rstrip('"')[-1] in ".?!" for each in found)
    assert sum(len(words_of(each.added)) < 2 for each in found) < 0.1 * len(found)
    real = ["".join(words_of(sentence)) for sentence in seen]
    endings = ["".join(words_of(each.added)) for each in found]
    assert sum(any(text.endswith(end) for text in real) for end in endings) > 0.95 * len(found)
    assert max(map(endings.count, endings)) < 0.05 * len(found)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("prompt", ["It was late ", "It was  ", "  ", "It was late.", "“The", "…"])
def test_text_is_the_prompt_and_what_was_added(harbour, story, prompt, raw):
    for model in harbour, ngram.train(story, punctuation=False):
        for each in model.complete(prompt, raw=raw):
            assert each.text == prompt + each.added
    each = harbour.complete(["The", "grey"], 1, raw=raw)[0]
    assert each.text == "The grey" + each.added


def test_logprob_is_that_of_what_was_added(harbour, mixture):
    for model in harbour, mixture:
        for prompt, whole in ("The keeper", "The keeper"), ("The old capt", "The old"):
            for each in model.complete(prompt):
                expected = model.score(each.tokens) - model.score(whole, eos=False)
                assert each.logprob == approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("prompt", "partial", "start"),
    [
        ("She opened the do", None, "She opened the door"),
        ("She opened the do", False, "She opened the do "),
        ("She opened the do ", None, "She opened the do "),
        ("She opened the DO", None, "She opened the DOOR"),
        ("We do", None, "We do not"),
        ("We do", True, "We don't"),
        ("I don'", None, "I don't know"),
        ("I don’", None, "I don’t know"),
        ("I dont", None, "I dont know"),
        ("It was late. She opened the d", None, "It was late. She opened the door"),
        (["She", "opened", "the", "do"], None, "She opened the do "),
        (["She", "opened", "the", "do"], True, "She opened the door"),
        ("She opened the zz", True, "She opened the zz"),
        ("she", None, "she opened"),
    ],
)
def test_an_unfinished_last_word_is_finished(prompt, partial, start):
    lines = ["She opened the door at last.", "We do not mind it.", "I don't know why."] * 20
    model = ngram.train([*lines, "We don't mind it."])
    text = model.complete(prompt, 1, partial=partial)[0].text
    assert text.startswith(start) or text == start.rstrip() + "."


def test_a_word_to_avoid_is_not_finished_either(harbour):
    assert "cat" in harbour.complete("The grey ca")[0].tokens
    assert all("cat" not in each.tokens for each in harbour.complete("The grey ca", avoid="cat"))


def test_a_character_model_goes_on_with_a_word_or_not():
    model = ngram.train(["Ann", "Anna", "Annabel", "Ann Lee", "Bella"] * 3, 4, tokenizer="chars")
    assert {each.text for each in model.complete("Ann", 2, partial=True)} <= {"Anna", "Annabel"}
    assert all(not each.added[:1].isalpha() for each in model.complete("Ann", partial=False))


def test_after_a_finished_sentence_comes_the_next(harbour):
    text = "It was late."
    for _ in range(4):
        each = harbour.complete(text, 1)[0]
        assert re.fullmatch(r' "?[A-Z][^.]*\.', each.added.replace("Mr.", "").replace("Mrs.", ""))
        assert each.added not in text
        assert each.tokens == harbour.tokenizer.tokens(each.added)
        text = each.text


def test_bos_says_whether_the_prompt_begins_a_sentence():
    model = ngram.train(["tea is hot today", "we like tea with milk"] * 9)
    assert model.complete("tea", 1)[0].text == "tea is hot today"
    assert model.complete("like tea", 1, bos=False)[0].text == "like tea with milk"
    assert model.complete("we", 1, bos=False)[0].logprob < model.complete("we", 1)[0].logprob


def test_an_unknown_word_is_followed_as_one_of_its_kind():
    lines = ["Then Emma smiled at him.", "Then he ran off.", "So he ran off.", "Oh, no, no."] * 5
    assert ngram.train(lines).complete("Then Zelda", 1)[0].text == "Then Zelda smiled at him."


def test_a_stanza_goes_on_over_its_lines(tmp_path):
    (path := tmp_path / "verse.txt").write_text("\n\n".join(VERSE * 3))
    model = ngram.train(ngram.read(path, split="stanzas"), 5)
    assert model.complete("The day", 1)[0].text == VERSE[0]


def test_a_view_completes_with_what_it_has_observed(harbour):
    view = harbour.adaptive()
    view.observe("The quokka ate my turnips. " * 4)
    assert view.complete("The quo")[0].text.startswith("The quokka ate my turnips")


def test_what_cannot_be_done_is_refused_with_a_remedy(harbour, pets):
    assert 3 < len(ngram.train(pets).complete(k=10**30)) <= 500
    for settings, message in [
        ({"k": 501}, "k is over 500; lower it, or use raw=True"),
        ({"min_words": 900}, "min_words adds over 500 tokens"),
        ({"max_words": 1}, "the prompt has 2 tokens"),
        ({"min_words": 9, "avoid": list(harbour.vocabulary[3:])}, "within avoid and min_words"),
    ]:
        with pytest.raises(ngram.NgramError, match=message):
            harbour.complete("The keeper", **settings)


@pytest.mark.parametrize("quote", ['"', "“"])
def test_a_quote_after_a_comma_and_a_space_opens_a_speech(harbour, quote):
    text = f"He said, {quote}"
    assert all(each.added[0].isupper() for each in harbour.complete(text))
    assert all(word[0].isupper() for word in harbour.suggest(text))
    assert harbour.suggest('"Sit down,"', k=1) == ["said"]


@pytest.mark.parametrize(("typed", "known"), [("Dr.", "Dr"), ("The keeper 😀", "The keeper")])
def test_an_unknown_symbol_or_full_stop_does_not_hide_the_word_before_it(story, typed, known):
    model = ngram.train(story + ["Dr Oren came in."] * 3, 3)
    first, second = (model.complete(text, k=1)[0].added.split()[0] for text in (typed, known))
    assert first == second


@pytest.mark.parametrize("prompt", ["", "good night"])
def test_every_result_adds_something(prompt):
    model = ngram.train(["good night", "good night", "see you soon"])
    assert all(each.added for each in model.complete(prompt))


def test_a_curly_closing_quote_is_followed_as_a_straight_one_is(harbour):
    assert harbour.complete("“Who are you?”", k=1)[0].added.startswith(" said ")
