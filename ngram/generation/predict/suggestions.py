"""Suggesting words to someone who is typing."""

from ngram.generation.predict.whole_words import word_finder
from ngram.generation.predictor import Predictor, Ranking


def suggest(predictor: Predictor, text: str, k: int) -> list[str]:
    tokenizer = predictor.contents.tokenizer
    tokens, prefix = tokenizer.split_typing(text)
    if tokenizer.is_subword:
        typed = text if isinstance(text, str) else " "
        return word_finder(predictor.contents).words(predictor, typed, tokens, prefix, k)
    return suggestions(predictor, predictor.ranking(predictor.start(tokens)), k, prefix)


def suggestions(predictor: Predictor, ranking: Ranking, k: int, prefix: str) -> list[str]:
    return [predictor.word(column) for column, _ in ranking(k, prefix, True)]
