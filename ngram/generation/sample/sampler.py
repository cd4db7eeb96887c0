"""From a request to its samples: single sentences, or paragraphs of them."""

import os
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property

from ngram.errors import NgramError, notify, option
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import NO_CONDITIONS
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import Prompt, sentence_gap
from ngram.generation.sample.choosing import Chooser, SampleFilter, TextConditions
from ngram.generation.sample.copies import CopyFinder
from ngram.generation.sample.habits import SentenceHabits, habits_of
from ngram.generation.sample.sources import BackoffSource, EnsembleSource, SampleRequest, WalkSource
from ngram.generation.steps import Decoding
from ngram.runtime.parallel import thread_count
from ngram.smoothing.methods import shortened

_DEFAULT_DECODING = Decoding()
_MOST_SPARES = 16
# A model whose own order only copies is tried at these, down to where sentences still read well.
_LOWER_ORDERS = 5, 4, 3
# With a temperature or top_p below this, walks at a low order go round in loops.
_NARROW = 0.5
# With less text than this, a far lower order only makes samples repeat themselves.
_ENOUGH_BIGRAMS = 1_000


class Sampler:
    def __init__(self, model: BackoffPredictor, ensemble: Predictor | None) -> None:
        self._model, self._ensemble = model, ensemble
        self._order = model.contents.tables.trie.order
        self.no_prompt = Prompt(model, "")
        self._spares: tuple[int, int, list[str]] = 0, 1, []
        """The process that drew the last batch, that batch's size, and its unused texts."""
        self._shorter: dict[tuple[int, bool], BackoffPredictor] = {}

    def sentences(
        self,
        n: int,
        request: SampleRequest,
        text_conditions: TextConditions,
        order: int | None,
        raw: bool,
    ) -> list[str]:
        prompt, decoding, conditions, randomness = request
        _check_room(prompt, text_conditions.max_chars)
        max_chars, novel, seen = text_conditions
        has_text_conditions = max_chars is not None or novel is not False or seen is not None
        if raw and not (has_text_conditions or prompt.tokens or conditions.contains):
            is_bare = prompt is self.no_prompt and order is None and not randomness.is_seeded
            if n == 1 and is_bare and (decoding, conditions) == (_DEFAULT_DECODING, NO_CONDITIONS):
                return [self._next_spare(request)]
            return self._plain(self._source(request, order), n)
        chooser = Chooser(
            self._model, request, text_conditions, None if raw else self._filter(request)
        )
        orders = self._orders_to_try(request, order, raw) or [order or self._order]
        attempts = [(asked, each) for asked in self._readings(request, raw) for each in orders]
        for attempt in attempts[:-1]:
            with suppress(NgramError):  # a later one may meet conditions that this one cannot
                if chooser.choose(self._source(*attempt), n, may_lower=False):
                    break
        else:
            chooser.choose(self._source(*attempts[-1]), n, may_lower=True)
        if chooser.copies:
            notify(
                f"{chooser.copies:,} of {n:,} copy or nearly copy the training text, as the model "
                f"had nothing newer. Train on more text, or lower the {option('order')}."
            )
        return chooser.texts

    def paragraphs(
        self,
        n: int,
        size: int,
        request: SampleRequest,
        text_conditions: TextConditions,
        order: int | None,
        raw: bool,
    ) -> list[str]:
        """The prompt and `contains` go to the first sentence, and `ends_with` to the last."""
        prompt, decoding, conditions, randomness = request
        within = replace(conditions, contains=(), ends_with=())
        first = request._replace(conditions=replace(conditions, ends_with=()))
        middle = SampleRequest(self.no_prompt, decoding, within, randomness)
        last = SampleRequest(self.no_prompt, decoding, replace(conditions, contains=()), randomness)
        own = others = text_conditions
        if text_conditions.max_chars is not None:
            taken = _check_room(prompt, text_conditions.max_chars)
            # The sentences share what the prompt and the gaps, of up to 2 characters, leave.
            share = max((text_conditions.max_chars - taken - 2 * (size - 1)) // size, 0)
            own = text_conditions._replace(max_chars=taken + share)
            others = text_conditions._replace(max_chars=share)
        try:
            texts = self.sentences(n, first, own, order, raw)
            lasts = self.sentences(n, last, others, order, raw)
            middles = self.sentences(n * (size - 2), middle, others, order, raw)
        except NgramError as error:
            if "max_chars" not in error.options:
                raise
            raise NgramError(
                f"{size} sentences do not fit in {option('max_chars')} of "
                f"{text_conditions.max_chars}; raise it, or lower {option('sentences')}"
            ) from None
        for i in range(n):
            rest = [*middles[i * (size - 2) : (i + 1) * (size - 2)], lasts[i]]
            gaps = map(self._gap_after, [texts[i], *rest])
            texts[i] += "".join(gap + text for gap, text in zip(gaps, rest, strict=False))
        return texts

    def _readings(self, request: SampleRequest, raw: bool) -> list[SampleRequest]:
        """The request, preceded by one with stand-ins if its prompt has unknown tokens."""
        if raw or not request.prompt.tokens:
            return [request]
        known = request.prompt.with_known_context(self._model)
        conditions = known.without_other_quotes(self._model, request.conditions)
        if (known.state, conditions) == (request.prompt.state, request.conditions):
            return [request]
        return [request._replace(prompt=known, conditions=conditions), request]

    def _orders_to_try(self, request: SampleRequest, order: int | None, raw: bool) -> list[int]:
        """Those at which to look for new sentences, or none if the order is not to be lowered."""
        decoding, lower = request.decoding, [k for k in _LOWER_ORDERS if k < self._order]
        may_loop = decoding.top_k == 1 or min(decoding.temperature, decoding.top_p) < _NARROW
        if raw or order or decoding.smoothed or may_loop:
            return []
        contents = self._model.contents
        bigrams = contents.tables.trie.sizes[1] if lower else 0
        # One order down is always worth a try. Further down needs words, and enough text.
        is_ample = contents.tokenizer.has_word_tokens and bigrams >= _ENOUGH_BIGRAMS
        return [self._order, *lower] if len(lower) == 1 or is_ample else []

    @cached_property
    def _habits(self) -> SentenceHabits:
        return habits_of(self._model)

    @cached_property
    def _copies(self) -> CopyFinder:
        return CopyFinder(self._model.contents, self._habits.tokens_a_word)

    def _filter(self, request: SampleRequest) -> SampleFilter:
        prompt = request.prompt
        opening = prompt.write(prompt.tokens)[len(prompt.before) :] if prompt.tokens else ""
        shape = self._habits.shape(opening, prompt.bos, request.conditions.min_words)
        return SampleFilter(shape, self._copies)

    def _gap_after(self, sentence: str) -> str:
        if self._model.contents.tokenizer.newlines:
            return "\n\n"
        return sentence_gap(sentence) if self._habits.closes_sentences else "\n"

    def _next_spare(self, request: SampleRequest) -> str:
        """Starting the kernel costs more than one walk, so single draws come from a batch."""
        process, size, spares = self._spares
        if process == os.getpid():  # a forked worker must not repeat its parent's
            with suppress(IndexError):
                return spares.pop()
        size = min(2 * size, _MOST_SPARES)
        text, *spares = self._plain(self._source(request, None), size)
        self._spares = os.getpid(), size, spares
        return text

    def _plain(self, source: WalkSource, n: int) -> list[str]:
        """Where no walk can be rejected, all are written out in one call."""
        texts: list[str] = []
        while len(texts) < n:
            words, offsets, _ = source.walks(n - len(texts))
            texts += self._model.typesetter.texts(words, offsets)[: n - len(texts)]
        return texts

    def _source(self, request: SampleRequest, order: int | None) -> WalkSource:
        smoothed = request.decoding.smoothed
        if order is None or order == self._order:
            if smoothed and self._ensemble:
                return EnsembleSource(self._model, self._ensemble, request)
            return BackoffSource(self._model, request)
        if (order, smoothed) not in self._shorter:
            contents = shortened(self._model.contents, order, smoothed, thread_count(None))
            self._shorter[order, smoothed] = BackoffPredictor(contents)
        model, prompt = self._shorter[order, smoothed], copy(request.prompt)
        prompt.state = model.start(prompt.context, prompt.bos)
        return BackoffSource(model, request._replace(prompt=prompt))


def _check_room(prompt: Prompt, max_chars: int | None) -> int:
    """Return the prompt's length, if it matters."""
    length = 0 if max_chars is None else len(prompt.write(prompt.tokens).rstrip())
    if max_chars is not None and length > max_chars:
        raise NgramError(
            f"the prompt alone is longer than {option('max_chars')} of {max_chars}; raise it"
        )
    return length
