import numpy as np
import pytest

import ngram
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import MARKERS, Vocabulary
from ngram.tokens.writing.writer import DROP

WORDS = Tokenizer()
ENGLISH = [
    '"I don\'t know," said Mr. Finch, "and I cannot say (yet)."',
    "She said, \"It's $5, or 10% more; isn't it?\"",
    "The ladies' boat--the blue one--was gonna sink...",
]


def detokenize(tokenizer, tokens, given=0, typed=None):
    return tokenizer.kind.write(tokens, given, typed, DROP).text


@pytest.mark.parametrize(
    "text",
    [
        *ENGLISH,
        "He left. \"Why?\" she asked. 'Because,' he said.",
        "“It’s ‘odd’,” and/or [so] _they_ say :)".replace("It’s", "It's"),
        "„Ja“, sagte sie. ¿Qué? «Non»",
        "他说：「我喜欢狗。」",
        "我用iPhone拍照。",
        "»Das ist gut«, sagte er.",
        "Hon sa: ”Det är bra”.",
        "The '90s, 1990–99.",
        "नमस्ते, दुनिया।",
        "هل أنت هنا؟",
        "so good 😀😀 right?!",
    ],
)
def test_text_comes_back_as_typed(text):
    assert detokenize(WORDS, WORDS.tokens(text)) == text


@pytest.mark.parametrize("name", ["nltk", "chars", "whitespace"])
@pytest.mark.parametrize("text", ENGLISH)
def test_under_the_other_tokenizers_too(name, text):
    assert detokenize(Tokenizer(name), Tokenizer(name).tokens(text)) == text


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        ('" I am sure .', "I am sure."),
        ('I am sure . "', "I am sure."),
        ('Yes , " said Emma , " it is .', "Yes, said Emma, it is."),
        ('Yes , " she said , " it is . "', 'Yes, she said, "it is."'),
        ('" Well , cried he , " no . "', 'Well, cried he, "no."'),
        ("a ( b [ c ) d ] e", "a (b c) d e"),
        ("” a “ b", "a b"),
        ("` Woman , ` lovely ' one", "Woman, `lovely' one"),
        ("It is so . --", "It is so."),
    ],
)
def test_what_is_unmatched_is_dropped(tokens, text):
    assert detokenize(WORDS, tokens.split()) == text
    assert detokenize(Tokenizer("whitespace"), tokens.split()) == tokens


def test_characters_lose_their_strays_but_not_their_apostrophes():
    assert detokenize(Tokenizer("chars"), list("it's (so) \"odd)")) == "it's (so) odd"


@pytest.mark.parametrize(
    ("prompt", "added", "text"),
    [
        ("It  WAS ", "late .", "It  WAS late."),
        ("It was ", ", alas", "It was, alas"),
        ('He said, "', 'No . "', 'He said, "No."'),
        ('"It was (so', "late .", '"It was (so late.)"'),
        ('She said, "', "said I .", 'She said, "said I."'),
        ("so) it", "was", "so) it was"),
        ("我喜", "欢 。", "我喜欢。"),
    ],
)
def test_a_prompt_is_kept(prompt, added, text):
    given = WORDS.tokens(prompt)
    assert detokenize(WORDS, given + added.split(), len(given), prompt) == text


@pytest.mark.parametrize("name", ["words", "whitespace", "chars", "nltk"])
@pytest.mark.parametrize("newlines", [False, True])
def test_writing_in_bulk_equals_writing_each_sentence(name, newlines):
    words = [
        *["a", "b", ",", ".", "$", "(", ")", '"', "--", "我", "😀", "n't", "can", "not"],
        " ",
        "x\ry",
        *"\n" * newlines,
    ]
    tokenizer, vocabulary = Tokenizer(name, newlines=newlines), Vocabulary([*MARKERS, *words])
    rng = np.random.default_rng(0)
    offsets = np.append(0, rng.integers(5, size=3_000).cumsum())
    ids = rng.integers(3, len(vocabulary), offsets[-1], np.int32)
    sentences = np.split(ids, offsets[1:-1])
    expected = [detokenize(tokenizer, vocabulary.spell(sentence)) for sentence in sentences]
    assert tokenizer.kind.write_many(vocabulary.spell(ids), offsets) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Он сказал — это так.",
        "So—then -- well.",
        "Für 5\xa0€ – oder 3 $ mehr, Haupt- und Nebensatz.",
        "Pay €5, or US$3.",
        "C++ and C# at 5°C",
        "Il dit\xa0: « Quoi ? Non ! » ; puis il part.",
        "Er sagte: »Was? Nein!«",
        "यह घर है ।",
        "ሰብአዊ፡መብቶች፣ ነፃነት።",
        "ทุกคนมีสิทธิ ในปี 1948 และเสรีภาพ",
        "我用 iPhone 拍了 3 张。",
        "我用iPhone拍了3张。",
        "so good👍 really 😀 🎉",
        "I ❤️ it 👨‍👩‍👧🇫🇷",
    ],
)
def test_dashes_and_symbols_are_spaced_as_the_corpus_spaced_them(text, tmp_path):
    ngram.train([text], order=12).save(tmp_path / "m")
    assert ngram.load(tmp_path / "m").sample(1_500) == [text.replace("\xa0", " ")] * 1_500


def test_tokenised_text_does_not_teach_its_spaces():
    assert ngram.train(["is it ? yes ; it is ."], order=5).sample(1) == ["is it? yes; it is."]
