"""How well a model predicts held-out text: its perplexity, and the keystrokes that it saves."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from ngram.adaptive.adapting import Adapting
from ngram.corpus.blocks import not_paths
from ngram.corpus.text import Text
from ngram.errors import NgramError, option, whole_number
from ngram.generation.predictor import Predictor
from ngram.generation.suggest import suggestions
from ngram.scoring.score import Totals
from ngram.scoring.scores import Scored
from ngram.tokens.ids import batches
from ngram.tokens.vocabulary import BOS, MARKERS, UNSEEN, Vocabulary, without_markers
from ngram.tokens.words import is_punctuation

# The suggestions that a `_Typist` sees.
_SHOWN = 3


@dataclass(frozen=True)
class Evaluation:
    """How well a model predicts a corpus. `tokens` counts the words and each sentence's </s>."""

    perplexity: float | None
    """None under stupid-backoff, whose scores are not probabilities."""
    perplexity_known: float | None
    """The perplexity of the tokens that are in the vocabulary."""
    logprob: float
    tokens: int
    unknown: int
    sentences: int
    top1: float | None = None
    """With `completion`: the share of words that were the first suggestion, before any letter."""
    top3: float | None = None
    keystrokes_saved: float | None = None
    """With `completion`: the share of keystrokes that three suggestions make unnecessary."""


def evaluate(
    predictor: Predictor,
    corpus: Iterable[Text],
    new_view: Callable[[], Adapting] | None,
    completion: bool,
    vocabulary_size: int | None,
    threads: int | None,
) -> Evaluation:
    """With `new_view`, each figure comes from a view of its own, which learns as it goes."""
    if isinstance(corpus, list) and corpus:
        not_paths(corpus)
    contents = predictor.contents
    normalised = contents.smoothing.normalised
    has_options = completion or new_view or threads is not None or vocabulary_size is not None
    if not has_options and predictor.are_few(corpus):
        return _evaluate_few(predictor.score, corpus, normalised)
    charge, scorer = _unknown_charge(contents.vocabulary, vocabulary_size), predictor.bulk(threads)
    sentences, typist = contents.checking_file(batches(corpus, contents.tokenizer)), None
    if completion:
        if view := new_view and new_view():
            typist = _Typist(view, view.learning_states)
        else:
            typist = _Typist(predictor, partial(_states_along, predictor))
        sentences = typist.following(sentences)
    if new_view:
        result = summed(map(new_view().learn, sentences), normalised, charge)
    else:
        result = summed(scorer.sentences(sentences, keep_empty=False), normalised, charge)
    return typist.report(result) if typist else result


def _unknown_charge(vocabulary: Vocabulary, size: int | None) -> float:
    """What to add to an unknown word's log-probability if the language has `size` tokens.

    P(<unk>) is then shared by the tokens that the vocabulary lacks and <unk> itself, as in a mix.
    """
    if size is None:
        return 0.0
    sharers = whole_number("vocabulary_size", size, len(vocabulary)) - len(vocabulary) + 1
    return min(-math.log(sharers) - vocabulary.unseen_share, 0.0)


def summed(corpus: Iterable[Scored], normalised: bool = True, charge: float = 0.0) -> Evaluation:
    """`charge` is added for each word outside the vocabulary."""
    logprob = known_logprob = 0.0
    tokens = unknown = sentences = 0
    for scored in corpus:
        is_unknown = scored.is_unknown
        logprob += float(scored.logprobs.sum()) + charge * int((scored.stream.ids == UNSEEN).sum())
        known_logprob += float(scored.logprobs[~is_unknown].sum())
        tokens += int(scored.tokens.sum())
        unknown += int(is_unknown.sum())
        sentences += len(scored.tokens)
    return _evaluation(logprob, tokens, known_logprob, tokens - unknown, sentences, normalised)


def _evaluate_few(
    score: Callable[[str, bool, bool], Totals], corpus: list[str], normalised: bool
) -> Evaluation:
    """`summed`, a sentence at a time."""
    logprob = known_logprob = 0.0
    tokens = known = sentences = 0
    for text in corpus:
        own_logprob, own_tokens, own_known_logprob, own_known, _ = score(text, True, True)
        if own_tokens > 1:  # else it has only </s>
            logprob += own_logprob
            tokens += own_tokens
            known_logprob += own_known_logprob
            known += own_known
            sentences += 1
    return _evaluation(logprob, tokens, known_logprob, known, sentences, normalised)


def _evaluation(
    logprob: float, tokens: int, known_logprob: float, known: int, sentences: int, normalised: bool
) -> Evaluation:
    if not sentences:
        raise NgramError("there is nothing to evaluate; give text with at least one word")
    # A frozen class's constructor would take a third as long as scoring a sentence does.
    result = object.__new__(Evaluation)
    vars(result).update(
        perplexity=_perplexity(logprob, tokens) if normalised else None,
        perplexity_known=_perplexity(known_logprob, known) if normalised else None,
        logprob=logprob,
        tokens=tokens,
        unknown=tokens - known,
        sentences=sentences,
    )
    return result


def _perplexity(logprob: float, tokens: int) -> float:
    try:
        return math.exp(-logprob / tokens)
    except OverflowError:
        return math.inf


def _states_along(predictor: Predictor, tokens: list[str]) -> Iterator[int]:
    """The state before each token of a sentence."""
    state = predictor.start("")
    for word in tokens:
        yield state
        column = UNSEEN if word in MARKERS[BOS:] else predictor.columns[word]
        state = predictor.advance(state, column)[1]


@dataclass
class _Typist:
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
        # The states come first in the zip, so that a view also learns the end of the sentence.
        for state, word in zip(self.states(tokens), tokens, strict=False):
            if is_punctuation(word):
                continue
            ranking = self.predictor.ranking(state)
            shown = suggestions(self.predictor, ranking, "", _SHOWN)
            self.words += 1
            self.top1 += word in shown[:1]
            self.top3 += word in shown
            typed = 0
            while typed < len(word) and word not in shown:
                typed += 1
                shown = suggestions(self.predictor, ranking, word[:typed], _SHOWN)
            self.plain_keys += len(word) + 1
            self.keys += typed + 1
