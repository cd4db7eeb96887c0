"""Turning walks into text, and choosing which of them become samples.

A walk with a *fault* breaks a condition, and is always thrown away. The others must meet a
*standard*, which is lowered whenever many tries show that the model has nothing so good.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError, option
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.sample.copies import COPY, NEAR_COPY, NEW, PROBABLY_NEW, CopyFinder
from ngram.generation.sample.habits import SentenceShape
from ngram.generation.sample.sources import SampleRequest, WalkSource
from ngram.runtime.arrays import Int32s, Int64s
from ngram.tokens.detokenizer import may_drop

# Tries in a row before the first standard is lowered; before a later one is, or another order is
# tried; and before giving up.
_FIRST_TRIES, _LATER_TRIES, MAX_TRIES = 2_000, 400, 10_000
# Long or costly walks get fewer tries at each standard.
_STEPS_A_STANDARD = 2_000_000
# Walks drawn at first for each sample that is wanted, since most are thrown away.
_SPARE = 4
_QUOTES = frozenset("\"'“”‘’«»„")

_REMEDIES = {
    "max_chars": f"raise it, or set {option('max_words')} too",
    "contains": "its mark was always a stray, so ask for a word",
    "novel": f"train on more text, lower the {option('order')}, or use {option('smoothed', True)}",
    "unique": f"the model has too few such sentences, so lower {option('n')} or {option('order')}",
}
_IF_GREEDY = (
    f"the best step is always the same, so raise the {option('temperature')} or {option('top_k')}"
)


class TextConditions(NamedTuple):
    """The conditions that are checked on the text."""

    max_chars: int | None
    novel: bool | None
    seen: set[str] | None
    """With `unique`, the sentences so far."""


class SampleFilter(NamedTuple):
    """The tests that a sample must pass unless it is `raw`."""

    shape: SentenceShape
    copies: CopyFinder


class _Standard(NamedTuple):
    most_copied: int
    """The worst verdict of `CopyFinder` that passes."""
    is_whole: bool
    """Whether the text must have the shape of a whole sentence."""


_STANDARDS = (
    _Standard(NEW, True),
    _Standard(PROBABLY_NEW, True),
    _Standard(NEAR_COPY, True),
    _Standard(PROBABLY_NEW, False),
    _Standard(NEAR_COPY, False),
    _Standard(COPY, True),
    _Standard(COPY, False),
)
_STANDARDS_IF_NOVEL = tuple(each for each in _STANDARDS if each.most_copied < NEAR_COPY)
_STANDARDS_IF_COPIES_ALLOWED = tuple(each for each in _STANDARDS if each.most_copied == COPY)


class Chooser:
    def __init__(
        self,
        model: BackoffPredictor,
        request: SampleRequest,
        text_conditions: TextConditions,
        sample_filter: SampleFilter | None,
    ) -> None:
        self._model, self._prompt = model, request.prompt
        self._conditions, self._filter = text_conditions, sample_filter
        contents, required = model.contents, request.conditions.contains
        # Writing may drop a required quote or bracket, so the text is checked for those.
        self._marks = [phrase[0] for phrase in required if may_drop(contents.tokenizer, phrase[0])]
        # Taking the best at each step gives the same sentence every time.
        self._is_greedy = request.decoding.top_k == 1
        self._knows_copies = text_conditions.novel or (
            text_conditions.novel is None and contents.fingerprints is not None
        )
        standards = _STANDARDS_IF_NOVEL if text_conditions.novel else _STANDARDS
        if text_conditions.novel is False:
            standards = _STANDARDS_IF_COPIES_ALLOWED
        # Raw samples need meet only the lowest standard.
        self._standards = list(standards if sample_filter else standards[-1:])
        self.texts: list[str] = []
        self.copies = 0
        """How many of the texts are copies or near-copies, taken for lack of better."""

    def choose(self, source: WalkSource, n: int, may_lower: bool) -> bool:
        """Go on until there are n texts. Unless it `may_lower` the standard, it may fail."""
        faults: Counter[str] = Counter()
        tries, steps, patience = 0, 0, _FIRST_TRIES if may_lower else _LATER_TRIES
        while len(self.texts) < n:
            spare = _SPARE if self._filter else 0
            words, offsets, spent = source.walks(max(n - len(self.texts) + spare, 3 * tries))
            steps += spent
            for i, verdict in enumerate(self._verdicts(words, offsets)):
                tries += 1
                if verdict > self._standards[0].most_copied:
                    fault = "novel"
                else:
                    fault = self._try(words[offsets[i] : offsets[i + 1]], verdict)
                if not fault:
                    if len(self.texts) == n:
                        return True
                    tries = steps = 0
                    faults.clear()
                elif len(self._standards) == 1:
                    faults[fault] += 1
                    if tries >= MAX_TRIES:
                        raise self._not_met(faults.most_common(1)[0][0])
                elif tries >= patience or steps >= _STEPS_A_STANDARD or self._is_greedy:
                    if not may_lower:
                        return False
                    del self._standards[0]
                    tries, steps, patience = 0, 0, _LATER_TRIES
        return True

    def _verdicts(self, words: Int32s, offsets: Int64s) -> list[int]:
        if self._filter is None or self._conditions.novel is False:
            return [NEW] * (len(offsets) - 1)
        longest = self._filter.shape.most_tokens if self._standards[0].is_whole else len(words)
        return self._filter.copies.verdicts(self._prompt.tokens, words, offsets, longest)

    def _try(self, walk: Int32s, verdict: int) -> str:
        """Take the walk and return "", or else say what it fails."""
        (max_chars, _, seen), standard = self._conditions, self._standards[0]
        text, added, guessed = self._write(walk)
        sentence = text[len(self._prompt.before) :]
        if self._filter and standard.is_whole:
            if guessed or not self._filter.shape.fits(sentence, walk):
                return "shape"
            if added and self._quotes_narration(sentence, walk):
                return "shape"
        if self._filter and len(self._standards) > 1 and self._filter.shape.is_debris(sentence):
            return "shape"
        if max_chars is not None and len(text) > max_chars:
            return "max_chars"
        if self._marks and not all(mark in text for mark in self._marks):
            return "contains"
        if seen is not None and sentence in seen:
            return "unique"
        if self._knows_copies and self._model.contents.is_copy(self._tokens(walk)):
            if standard.most_copied < COPY:
                return "novel"
            verdict = COPY
        self.texts.append(text)
        self.copies += verdict >= NEAR_COPY
        if seen is not None:
            seen.add(sentence)
        return ""

    def _write(self, walk: Int32s) -> tuple[str, int, int]:
        """The text, the marks added to it, and how many of those had no natural place."""
        prompt = self._prompt
        if self._filter is None:
            return prompt.write(self._tokens(walk)), 0, 0
        if prompt.tokens or prompt.before:
            return prompt.write_balanced(self._tokens(walk))
        texts, added, guessed = self._model.typesetter.balanced(walk, np.array([0, len(walk)]))
        return texts[0], added.item(), guessed.item()

    def _quotes_narration(self, sentence: str, walk: Int32s) -> bool:
        """Whether all of it was put in quotes, only because the walk ended as a speech does."""
        if self._prompt.tokens or not len(walk) or not {sentence[0], sentence[-1]} <= _QUOTES:
            return False
        return sentence[0] not in self._model.word(walk.item(0))

    def _tokens(self, walk: Int32s) -> list[str]:
        return self._prompt.tokens + self._model.vocabulary.spell(walk)

    def _not_met(self, fault: str) -> NgramError:
        limit = f" of {self._conditions.max_chars}" if fault == "max_chars" else ""
        remedy = _IF_GREEDY if self._is_greedy else _REMEDIES[fault]
        return NgramError(f"{option(fault)}{limit} was not met in {MAX_TRIES:,} tries; {remedy}")
