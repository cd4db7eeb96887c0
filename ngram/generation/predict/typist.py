"""Measuring how much suggestions help someone who is typing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from ngram.corpus.text import Text
from ngram.errors import NgramError, option
from ngram.generation.predict.suggestions import suggestions
from ngram.generation.predictor import Predictor
from ngram.scoring.evaluation import Evaluation
from ngram.tokens.vocabulary import BOS, MARKERS, UNSEEN, without_markers
from ngram.tokens.words import is_punctuation

_SHOWN = 3


def states_along(predictor: Predictor, tokens: list[str]) -> Iterator[int]:
    """The state before each token of a sentence."""
    state = predictor.start("")
    for word in tokens:
        yield state
        column = UNSEEN if word in MARKERS[BOS:] else predictor.columns[word]
        state = predictor.advance(state, column)[1]


@dataclass
class Typist:
    """Types sentences with three suggestions in view, taking a word as soon as it shows.

    Without suggestions a word costs its letters and a space. With them it costs the letters typed
    and one key, which adds the space too. Punctuation is left out of every figure.
    """

    predictor: Predictor
    states: Callable[[list[str]], Iterable[int]]
    """Gives the state before each token of a sentence. A view learns the tokens as it goes."""
    words: int = 0
    top1: int = 0
    top3: int = 0
    plain_keys: int = 0
    keys: int = 0

    def __post_init__(self) -> None:
        if self.predictor.contents.tokenizer.is_subword:
            raise NgramError(
                f"the figures are of words; evaluate a subword model without {option('completion')}"
            )

    def following(self, batches: Iterable[list[Text]]) -> Iterator[list[Text]]:
        """Type each batch, and pass it on."""
        for batch in batches:
            tokenised = [self.predictor.contents.tokenizer.tokens(sentence) for sentence in batch]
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
        for state, word in zip(self.states(tokens), tokens, strict=False):
            if is_punctuation(word):
                continue
            ranking = self.predictor.ranking(state)
            shown = suggestions(self.predictor, ranking, _SHOWN, "")
            self.words += 1
            self.top1 += word in shown[:1]
            self.top3 += word in shown
            typed = 0
            while typed < len(word) and word not in shown:
                typed += 1
                shown = suggestions(self.predictor, ranking, _SHOWN, word[:typed])
            self.plain_keys += len(word) + 1
            self.keys += typed + 1
