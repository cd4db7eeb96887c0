"""Suggesting words to someone who is typing."""

import regex

from ngram.generation.predict.stand_ins import from_opening_quote
from ngram.generation.predict.whole_words import word_finder
from ngram.generation.predictor import Predictor, Ranking
from ngram.tokens.detokenizer import detokenize
from ngram.tokens.tokenizer import Tokenizer

# The words of French, Italian and Catalan that lose their vowel to the next, as in l'église.
_ELISION = regex.compile(
    r"((?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|(?:a|da|de|ne|su|que)ll|un|quest)['’])"
    r"([aehiouyàâäéèêëíìîïóòôöúùûüæœ].*)",
    regex.IGNORECASE,
).fullmatch


def suggest(predictor: Predictor, text: str, k: int) -> list[str]:
    tokenizer = predictor.contents.tokenizer
    tokens, prefix = tokenizer.split_typing(text)
    if tokenizer.is_subword:
        typed = text if isinstance(text, str) else " "
        found = word_finder(predictor.contents).words(predictor, typed, tokens, prefix, k)
        return [with_typed_capitals(word, prefix) for word in found]
    if isinstance(text, str):
        tokens = from_opening_quote(predictor, tokens, text[: len(text) - len(prefix)])
    return suggestions(predictor, predictor.ranking(predictor.start(tokens)), k, prefix)


def with_suggestion(tokenizer: Tokenizer, text: str, word: str) -> str:
    """The text once a word that was suggested for it is taken."""
    tokens, prefix = tokenizer.split_typing(text)
    if tokenizer.is_characters or not text or text[-1].isspace():
        return text + word
    if prefix:
        return text[: -len(prefix)] + word
    if not tokens:  # a sentence has just ended
        return f"{text} {word}"
    # After punctuation, the word comes with whatever space writing it out would put before it.
    written = detokenize(tokenizer, [*tokens, word], len(tokens), text)
    return f"{text} {word}" if written.startswith(f"{text} ") else text + word


def suggestions(predictor: Predictor, ranking: Ranking, k: int, prefix: str) -> list[str]:
    """The k likeliest words that begin with `prefix`, each in its likeliest case."""
    if predictor.contents.tokenizer.is_characters:
        return [predictor.word(column) for column, _ in ranking(k, prefix, True)]
    words = _distinct_words(predictor, ranking, k, prefix)
    if len(words) < k and (parts := split_elision(prefix)):
        for key, word in _distinct_words(predictor, ranking, k, parts[1]).items():
            words.setdefault(word_key(parts[0]) + key, parts[0] + word)
    return [with_typed_capitals(word, prefix) for word in words.values()][:k]


def split_elision(prefix: str) -> tuple[str, str] | None:
    """An elided word, and the start of the word that it leans on."""
    match = _ELISION(prefix)
    return (match[1], match[2]) if match else None


def word_key(word: str) -> str:
    """The same for spellings that a reader takes for one word."""
    return word.casefold().replace("’", "'")


def with_typed_capitals(word: str, typed: str) -> str:
    if typed == typed.lower() or word.startswith(typed):
        return word
    if typed.isupper() and sum(map(str.isalpha, typed)) > 1:
        return word.upper()
    capitals = [letter.isupper() for letter in typed if letter.isalnum()][::-1]
    return "".join(c.title() if c.isalnum() and capitals and capitals.pop() else c for c in word)


def _distinct_words(predictor: Predictor, ranking: Ranking, k: int, prefix: str) -> dict[str, str]:
    """At least k words by `word_key`, if there are so many."""
    asked = k + 2
    while True:
        words: dict[str, str] = {}
        ranked = ranking(asked, prefix, True)
        for column, _ in ranked:
            word = predictor.word(column)
            words.setdefault(word_key(word), word)
        if len(words) >= k or len(ranked) < asked:
            return words
        asked *= 2
