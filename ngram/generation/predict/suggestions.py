"""Suggesting words to someone who is typing, and measuring how much that helps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ngram.corpus.sentences import last_sentence
from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.predictor import Predictor, Ranking
from ngram.scoring.evaluation import Evaluation
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import UNSEEN, without_markers
from ngram.tokens.words import is_punctuation, word_spans

_SHOWN = 3


def split_typing(tokenizer: Tokenizer, text: str) -> tuple[list[str], str]:
    """Return the finished tokens of the last sentence, and the word still being typed."""
    if not isinstance(text, str):
        return tokenizer.tokens(text), ""
    sentence = last_sentence(text, stanzas=tokenizer.newlines)
    prefix = "" if tokenizer.name == "chars" else _unfinished_word(sentence, tokenizer)
    return tokenizer.tokens(sentence.removesuffix(prefix)), prefix


def _unfinished_word(sentence: str, tokenizer: Tokenizer) -> str:
    if not sentence or sentence[-1].isspace():
        return ""
    piece = sentence.rsplit(maxsplit=1)[-1]
    if tokenizer.name == "whitespace":
        return piece
    # With one more letter "don'" is a word, and a closing bracket or a comma is still none.
    prefix = piece[word_spans(piece.replace("’", "'") + "x")[-1][0] :]
    return "" if prefix.endswith(".") else prefix


def suggest(predictor: Predictor, text: str, k: int) -> list[str]:
    tokens, prefix = split_typing(predictor.model.tokenizer, text)
    if predictor.model.tokenizer.name == "hf":
        typed = text if isinstance(text, str) else " "
        return predictor.derived.word_finder().words(typed, tokens, prefix, k)
    return _suggestions(predictor.ranking(predictor.start(tokens)), k, prefix)


def _suggestions(ranking: Ranking, k: int, prefix: str) -> list[str]:
    return [word for word, _ in ranking(k, prefix, True)]


@dataclass
class Typist:
    """Types sentences with three suggestions in view, taking a word as soon as it shows.

    Without suggestions a word costs its letters and a space. With them it costs the letters typed
    and one key, which adds the space too. Punctuation is left out of every figure.
    """

    predictor: Predictor
    words: int = 0
    top1: int = 0
    top3: int = 0
    plain_keys: int = 0
    keys: int = 0

    def __post_init__(self) -> None:
        if self.predictor.model.tokenizer.name == "hf":
            raise NgramError(
                "completion figures are of words; evaluate a subword model without completion"
            )

    def following(self, batches: Iterable[list[Text]]) -> Iterator[list[Text]]:
        """Type each batch, and pass it on."""
        for batch in batches:
            tokenised = [self.predictor.model.tokenizer.tokens(sentence) for sentence in batch]
            for tokens in tokenised:
                self._type(without_markers(tokens))
            yield list(tokenised)

    def report(self, result: Evaluation) -> Evaluation:
        if not self.words:
            raise NgramError("there is only punctuation to complete; give text with words")
        return replace(
            result,
            top1=self.top1 / self.words,
            top3=self.top3 / self.words,
            keystrokes_saved=1 - self.keys / self.plain_keys,
        )

    def _type(self, tokens: list[str]) -> None:
        # The states go first, so that a predictor that learns is taken to the sentence's end.
        for state, word in zip(self.predictor.states(tokens), tokens, strict=False):
            if is_punctuation(word):
                continue
            ranking = self.predictor.ranking(state)
            shown = _suggestions(ranking, _SHOWN, "")
            self.words += 1
            self.top1 += word in shown[:1]
            self.top3 += word in shown
            typed = len(word) if self.predictor.columns[word] == UNSEEN else 0
            while typed < len(word) and word not in shown:
                typed += 1
                shown = _suggestions(ranking, _SHOWN, word[:typed])
            self.plain_keys += len(word) + 1
            self.keys += typed + 1
