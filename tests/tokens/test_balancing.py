import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import ngram
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.writing.writer import COMPLETE

WORDS = Tokenizer()


def balanced(tokenizer, tokens, given=0, typed=None):
    return tokenizer.kind.write(tokens, given, typed, COMPLETE)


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
    assert balanced(WORDS, tokens.split()).text == text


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
    assert balanced(tokenizer, tokenizer.tokens(text)).text == written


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
def test_threads_that_share_a_writer_get_what_each_would_alone(name):
    words, shared = [*'"(),.', "said", *(f"w{i}é" for i in range(3_000))], Tokenizer(name)

    def check(seed):
        rng, own = random.Random(seed), Tokenizer(name)
        known = words[: rng.choice([9, len(words)])]
        sentences = [rng.choices(known, k=rng.randrange(9)) for _ in range(20)]
        return all(balanced(shared, each) == balanced(own, each) for each in sentences)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check, range(60)))
