"""Putting a suggestion into text. `|` is the caret."""

import pytest

from ngram.generation.suggest import continuation_edit, word_edit
from ngram.tokens.tokenizer import Tokenizer


def edited(make_edit, rules, text, suggestion):
    before, after = text.split("|")
    edit = make_edit(rules, before, suggestion, after)
    assert before.endswith(edit.typed)
    assert after.startswith(edit.rest)
    end = f"{edit.space}|" if edit.closers else f"|{edit.space}"
    return before.removesuffix(edit.typed) + edit.text + end + after.removeprefix(edit.rest)


@pytest.mark.parametrize(
    "tokenizer", [Tokenizer(), Tokenizer(punctuation=False), Tokenizer("nltk")], ids=repr
)
@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("|", "The", "The |"),
        ("very hap|", "happy", "very happy |"),
        ("very hapy|", "happy", "very happy |"),
        ("very hap|\nShe sat", "happy", "very happy |\nShe sat"),
        ("very hap|, and", "happy", "very happy|, and"),
        ("The kee|per walked", "keeper", "The keeper| walked"),
        ("The kee|per walked", "keep", "The keep| walked"),
        ("The kee|per's cat", "keeper", "The keeper|'s cat"),
        ("I do|n't know", "did", "I did| know"),
        ("a we|ll-known man", "well-known", "a well-known| man"),
        ("The |keeper", "old", "The old| keeper"),
        ("The |old man", "old", "The old| old man"),
        ('said |"Yes"', "she", 'said she| "Yes"'),
        ('"So hap|" she said', "happy", '"So happy|" she said'),
        ("Well,|", "then", "Well, then |"),
        ("He sat.|", "The", "He sat. The |"),
        ('She said, "|', "I", 'She said, "I |'),
        ("He (|)", "too", "He (too|)"),
        ("🙂 hap|🙂", "happy", "🙂 happy| 🙂"),
    ],
)
def test_a_word(tokenizer, text, word, expected):
    assert edited(word_edit, tokenizer, text, word) == expected


@pytest.mark.parametrize(
    ("name", "text", "word", "expected"),
    [
        ("words", "灰猫在睡觉。|", "灰", "灰猫在睡觉。灰|"),
        ("words", "灰|在睡觉。", "猫", "灰猫|在睡觉。"),
        ("chars", "He sat.|", "T", "He sat. T|"),
        ("chars", "He sa|", "t", "He sat|"),
        ("chars", "The kee|per", "p", "The keep|er"),
        ("whitespace", "a kee|per, a", "keen", "a keen|, a"),
    ],
)
def test_other_scripts_and_tokenizers(name, text, word, expected):
    assert edited(word_edit, Tokenizer(name), text, word) == expected


@pytest.mark.parametrize(
    ("text", "added", "expected"),
    [
        ("The keeper l|", "ooked at the", "The keeper looked at the |"),
        ("Mr. f|", "inch said", "Mr. Finch said |"),
        ("Oh! t|", "he cat", "Oh! the cat |"),
        ("happy. |She sat", "It rained.", "happy. It rained.| She sat"),
        ("It was|! She sat", " late.", "It was late|! She sat"),
        ('"It was|" she said', ' late."', '"It was late.|" she said'),
        ("The kee|ps", "per sat.", "The keeper sat. |"),
    ],
)
def test_a_continuation(harbour, text, added, expected):
    assert edited(continuation_edit, harbour._predictor, text, added) == expected


def test_a_straight_quote_takes_the_space_only_if_it_closes():
    assert '"' in word_edit(Tokenizer(), '"So hap', "happy").closers
    assert '"' not in word_edit(Tokenizer(), '"So," she sa', "said").closers
