import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ngram
from ngram.tokens.detokenizer import Typesetter, balanced, detokenize
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import MARKERS, Vocabulary

WORDS = Tokenizer()


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        ('Is it so stupid ? " said Filby .', '"Is it so stupid?" said Filby.'),
        ('" I am sure .', '"I am sure."'),
        ("I am sure . ”", "“I am sure.”"),
        ('" Indeed ! --', '"Indeed!"'),
        ('Yes , " said Emma , " it is .', '"Yes," said Emma, "it is."'),
        ('" Well , said Emma , sitting down .', '"Well," said Emma, sitting down.'),
        ('" Well , she said , and left .', '"Well," she said, and left.'),
        ('" Yes , I thought so too .', '"Yes, I thought so too."'),
        ('" No , " said she , it is late . "', '"No," said she, "it is late."'),
        ('At last he said , Come in . "', 'At last he said, "Come in."'),
        ("Off with it ! ' cried the Queen .", "'Off with it!' cried the Queen."),
        ("' Repeat , \" will you come .", "'Repeat, \"will you come.\"'"),
        ('the " new plan , he knew .', 'the "new plan", he knew.'),
        ("He came ( with a dog , and left .", "He came (with a dog), and left."),
        ("He came , with a dog ) and left .", "He came, (with a dog) and left."),
        ("( He came , and left .", "(He came, and left.)"),
        ("( ( a ) ) )", "(((a)))"),
        ("他 说 ： 「 好 。", "他说：「好。」"),
        ("the ladies ' room", "the ladies' room"),
    ],
)
def test_a_stray_is_given_a_partner(tokens, text):
    assert detokenize(WORDS, tokens.split(), balance=True) == text


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("I was **really very tired.", "I was **really very tired**."),
        ("Well, really very** good.", "Well, **really very** good."),
        ("Now, the notes](https://a.example) first.", "Now, [the notes](https://a.example) first."),
        ("Set `a = b", "Set `a = b`"),
        *[(same, same) for same in ["1) go", "find 'er in '79", "2 * 3", "sad : (", "```python"]],
    ],
)
def test_markup_is_completed_and_what_only_looks_like_it_is_not(text, written):
    tokenizer = ngram.train([text, "`x y`"], 1).tokenizer
    assert detokenize(tokenizer, tokenizer.tokens(text), balance=True) == written


def test_characters_are_balanced_too():
    written = balanced(Tokenizer("chars"), list('Is it?" said Filby (twice.'))
    assert written == ('"Is it?" said Filby (twice).', 2, 0)


@pytest.mark.parametrize(
    ("prompt", "added", "written"),
    [
        ('"It was', "late , said Alice .", ('"It was late," said Alice.', 1, 0)),
        ("He came (with a dog, and", "left .", ("He came (with a dog, and left).", 1, 0)),
        ("so) it", "was", ("so) it was", 0, 0)),
        # The opener belongs in the prompt, which may not change.
        ("It was", 'late , " said Alice .', ('It was "late," said Alice.', 1, 1)),
    ],
)
def test_a_prompt_is_kept_and_a_forced_place_is_reported(prompt, added, written):
    given = WORDS.prompt_tokens(prompt)
    assert balanced(WORDS, given + added.split(), len(given), prompt) == written


def nests(text):
    waiting = []
    for character in text:
        if character in "([“":
            waiting.append(")]”"["([“".index(character)])
        elif character in ")]”" and (not waiting or waiting.pop() != character):
            return False
    return not waiting


def test_any_sentence_comes_out_nested_with_its_words_in_order():
    rng = random.Random(0)
    for _ in range(4_000):
        tokens = ["So", *rng.choices([*"()[]“”,.", "said", "Al", "go", "go"], k=rng.randrange(12))]
        text, added, guessed = balanced(WORDS, tokens)
        again = WORDS.tokens(text.replace("](", "] (").replace(".", " . "))
        assert nests(text), tokens
        assert [t for t in again if t not in "()[]“”"] == [t for t in tokens if t not in "()[]“”"]
        assert guessed or len(again) == len(tokens) + added


@pytest.mark.parametrize("name", ["words", "chars"])
def test_threads_that_share_a_typesetter_get_what_detokenize_gives(name):
    words = [*'"(),.', "said", *(f"w{i}é" for i in range(3_000))]
    tokenizer, vocabulary = Tokenizer(name), Vocabulary([*MARKERS, *words])
    typesetter = Typesetter(tokenizer, vocabulary)

    def check(seed):
        rng = np.random.default_rng(seed)
        offsets = np.append(0, rng.integers(9, size=20).cumsum())
        ids = rng.integers(3, rng.choice([12, len(vocabulary)], offsets[-1]), dtype=np.int32)
        sentences = map(vocabulary.spell, np.split(ids, offsets[1:-1]))
        expected = [balanced(tokenizer, sentence) for sentence in sentences]
        return list(zip(*typesetter.balanced(ids, offsets), strict=True)) == expected

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check, range(60)))
