import random
import string

import numpy as np
import pytest

import ngram
from ngram.tokens.ids import Shapes, encode
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import as_lines
from ngram.tokens.words import KEYWORDS, word_spans


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ('"Don\'t," she said (twice).', '" Don\'t , " she said ( twice ) .'),
        ("Mr. J. Finch, e.g., of the U.S. So do I.", "Mr. J. Finch , e.g. , of the U.S. So do I ."),
        ("It’s the ladies’ ’tis", "It's the ladies ’ 'tis"),
        ("well-known--or not... _very_ so", "well-known -- or not ... _very_ so"),
        ("$1,000.50 at 10:30, -5 or 3/4%", "$ 1,000.50 at 10:30 , -5 or 3/4 %"),
        (
            "see https://a.example/x_(y)?q=1, (www.b.example).",
            "see https://a.example/x_(y)?q=1 , ( www.b.example ) .",
        ),
        ("@ann #tag me@a.example :-) <3 ok:)", "@ann #tag me@a.example :-) <3 ok :)"),
        ("cafe\u0301 co\xadop\xa0x\u200by", "café coop x y"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया ।"),
        ("我用Python写。", "我 用 Python 写 。"),
        ("hi👩‍👩‍👧👍🏽🇫🇷", "hi 👩‍👩‍👧 👍🏽 🇫🇷"),
        ("<unk> <s>", "< unk > < s >"),
        ("<s> <unk>", "<s> < unk >"),
    ],
)
def test_words(text, tokens):
    assert Tokenizer().tokens(text) == tokens.split(" ")


def test_the_other_tokenizers():
    assert Tokenizer("whitespace").tokens(" a,\tb\xa0c\x1fd\r\n") == ["a,", "b\xa0c\x1fd"]
    assert Tokenizer("chars").tokens("e\u0301 👍🏽") == ["é", " ", "👍🏽"]
    assert Tokenizer("nltk").tokens('"I don’t."') == ["``", "I", "do", "n't", ".", "''"]


def test_lowercase_and_punctuation_apply_to_strings_and_token_lists():
    tokenizer = Tokenizer(lowercase=True, punctuation=False)
    assert tokenizer.tokens("Oh, DON’T -- :)") == ["oh", "don't", ":)"]
    assert tokenizer.tokens(["Oh", ",", "DON’T", "", "</s>"]) == ["oh", "don't", "</s>"]


FRAGMENTS = [
    *" \t\n\r\f\v\x00\x1c\x85\xa0\u2028\ufeff\u0301\ud800.,:;'’\"()-_*@#ΣİAaI5é我😀",
    *["Mr", "e.g", "<s>", "</s>", "<UNK>", "http://", "tis", "longer_than_seven", "  ", " ", " "],
]


@pytest.mark.parametrize("name", ["words", "whitespace"])
@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize("punctuation", [False, True])
def test_encoding_by_piece_equals_tokenising_each_sentence(name, lowercase, punctuation):
    rng, tokenizer = random.Random(0), Tokenizer(name, lowercase, punctuation)
    texts = ["".join(rng.choices(FRAGMENTS, k=rng.randrange(12))) for _ in range(3_000)]
    columns = ngram.train(texts[::2], 1, tokenizer=name, lowercase=lowercase).vocabulary.columns
    one_by_one = [encode([text], tokenizer, columns).ids for text in texts]
    together = encode(texts, tokenizer, columns)
    assert together.ids.tolist() == np.concatenate(one_by_one).tolist()
    assert np.diff(together.offsets).tolist() == list(map(len, one_by_one))


def test_markers_in_tokenised_text():
    model = ngram.train(["<s> a <unk> </s>", "a <s> b </s> a"], 2, tokenizer="whitespace")
    assert dict(zip(model.vocabulary, model.word_counts, strict=True)) == (
        {"<unk>": 3, "<s>": 0, "</s>": 2, "a": 3, "b": 1}
    )
    assert model.score("<s> a b </s>", bos=False, eos=False) == model.score("a b")
    assert model.score("a </s> b") == model.score("a zebra b")
    assert model.evaluate(["a <unk> <s> b"]).unknown == 2


def test_vocabulary_options(pets):
    assert ngram.train(pets).vocabulary[3:] == ["i", "like", "cats", "dogs", "kangaroos", "love"]
    assert ngram.train(pets, min_count=2).vocabulary == ["<unk>", "<s>", "</s>", "i", "like"]
    listed = ngram.train(pets, vocabulary={"Zebras", "dogs", "I", "<unk>"}, lowercase=True)
    assert listed.vocabulary[3:] == ["i", "dogs", "zebras"]
    assert (listed.vocabulary.folded, listed.vocabulary.index("dogs")) == (4, 4)
    assert listed.prob("zebras") > 0
    assert "like" not in listed.vocabulary
    with pytest.raises(ValueError, match="not in the vocabulary"):
        listed.vocabulary.index("like")


def test_the_short_cuts_find_the_tokens_that_the_full_rules_do():
    rng, first = random.Random(0), Tokenizer(revision=1)
    bits = [
        *string.punctuation,
        *".-'*:" * 3,
        *"abIDp15 \t\x1c\x01",
        "Mr",
        "Ph",
        "sep",
        "www",
        "ftp://",
    ]
    for _ in range(40_000):
        text = "".join(rng.choices([*bits, "tis", "word", "word"], k=rng.randrange(9)))
        assert first.tokens(text) == [text[start:stop] for start, stop in word_spans(text)]


MARKUP = ["&", "&#", "<@", "<:", "](", "**", "`", "\x1b[1m"]
TOKENIZERS = [
    Tokenizer().learner,
    Tokenizer(lowercase=True),
    Tokenizer(revision=1),
    Tokenizer("whitespace", lowercase=True, punctuation=False),
]


@pytest.mark.parametrize("tokenizer", TOKENIZERS, ids=range(len(TOKENIZERS)))
def test_a_piece_is_cut_as_its_shape_is(tokenizer):
    rng = random.Random(0)
    runs = [
        *KEYWORDS,
        *string.ascii_letters,
        *string.digits,
        "word",
        "190",
        "ph.d",
        "n'",
        "90s",
    ]
    kinds = [
        sorted(runs + [run.title() for run in runs]),
        [*string.punctuation, *".':;-" * 5, "://", "</", "’", "é", "\xad", "\x01", "\xa0", *MARKUP],
        FRAGMENTS,
    ]
    text = " ".join(
        "".join(rng.choice(kind) for kind in rng.choices(kinds, [5, 5, 1], k=rng.randint(1, 6)))
        for _ in range(40_000)
    )
    pieces, shapes = Tokenizer("whitespace").tokens(text), Shapes(tokenizer)
    lines = shapes.tokenise(as_lines(pieces)).split(b"\n")[:-1]
    found = [shapes.tokens(line.replace(b" ", b"\n") + b"\n" * bool(line)) for line in lines]
    assert found == list(map(tokenizer.tokens, pieces))
