"""Random sentences, and paragraphs of them.

In: a prompt, a way to draw, and conditions. Out: texts that meet them.
Order: candidates come from `joins` of kept sentences or, failing those, from `walks` on the chain.
`choosing` writes them out, and drops fragments and `copies`.
"""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError, notify, option
from ngram.generation.choosing import Chooser, CorpusStyle, Sample, TextConditions, style_of
from ngram.generation.conditions import NO_RULES, compile_rules
from ngram.generation.copies import MOST_COPIED, SHARE_COPIED
from ngram.generation.joins import FEW_STARTS, Joiner, JoinRequest, Match
from ngram.generation.predictor import BackoffPredictor, Predictor
from ngram.generation.prompt import Prompt, sentence_gap
from ngram.generation.steps import Decoding
from ngram.generation.walks import (
    AnchoredWalker,
    BackoffSource,
    EnsembleSource,
    SampleRequest,
    WalkSource,
    is_anchor,
    is_slow_to_guide,
)
from ngram.runtime.arrays import Int32s
from ngram.runtime.memory import available_memory
from ngram.runtime.workspace import thread_count
from ngram.smoothing.methods import shortened
from ngram.tokens.vocabulary import EOS

# The least that a string and its place in a list take.
_BYTES_A_SENTENCE = 64
_SURELY_FITS = 1_000_000
_DEFAULT_DECODING = Decoding()
# The largest batch that single samples are served from.
_MOST_SPARES = 48
# The share of a join that may be from one sentence, where copies are allowed.
_NEARLY_ALL = 0.95
# The characters allowed for each word, in turning `max_chars` into a number of words.
_ROOM_FOR_A_WORD = 7
# Walks are asked for in batches that double up to this size, however many samples are wanted.
_LARGEST_BATCH = 512
# With a subject, walks are drawn in batches of 256, and the 8 most relevant are tried.
_WALKS_FOR_A_SUBJECT, _NEAREST_WALKS = 256, 8
# A subject is its rarest words. The weight of each is the logarithm of its rank to this power.
_SUBJECT_WORDS, _RARITY_POWER = 6, 3
# The rarest word's bonus to a join's score, if it is from `about`, or from an earlier sentence.
_ASKED, _SAID = 5.0, 1.2
# The bonus for a required word. It only makes joins that have the word come up sooner.
_REQUIRED = 2.5
# If walks at the model's own order only copy, these are tried. Lower ones read badly.
_LOWER_ORDERS = 5, 4, 3
# With a temperature or top_p below this, walks at a low order go round in loops.
_NARROW = 0.5
# With less text than this, a far lower order only makes samples repeat themselves.
_ENOUGH_BIGRAMS = 1_000


class Style(NamedTuple):
    """What is asked of every sentence of a call, besides its conditions."""

    order: int | None
    raw: bool
    about: list[str]
    """The tokens of the message to reply to."""


class Subject(NamedTuple):
    """What a sentence is to be about."""

    ids: Int32s
    weights: dict[int, float]
    """The bonus for each of its rarest words, by column."""
    is_asked: bool
    """Whether it is the user's message, and not the sentences before."""


class Sampler:
    def __init__(self, model: BackoffPredictor, ensemble: Predictor | None) -> None:
        self._model, self._ensemble = model, ensemble
        self._order = model.contents.tables.trie.order
        self.no_prompt = Prompt(model, "")
        self._shorter: dict[tuple[int, bool], BackoffPredictor] = {}
        self._spares: dict[bool, tuple[int, int, list[str]]] = {}
        """For raw samples and others: the process that drew the last batch, that batch's size, and
        what is left of it."""

    def sentences(
        self, n: int, request: SampleRequest, text_conditions: TextConditions, style: Style
    ) -> list[str]:
        prompt, decoding, conditions, randomness = request
        max_chars, novel, unique, _ = text_conditions
        _check_room(prompt, max_chars)
        is_plain = max_chars is None and not (novel or unique or style.about or prompt.tokens)
        is_bare = (
            is_plain and prompt is self.no_prompt and conditions.given() in ([], ["blocklist"])
        )
        is_bare = is_bare and decoding == _DEFAULT_DECODING and style.order is None
        if n == 1 and is_bare and not randomness.is_seeded and (style.raw or novel is None):
            return [self._spare(request, text_conditions, style)]
        if style.raw and is_plain and not (conditions.contains or conditions.blocklist):
            return self._plain(self._walker(request, style.order), n)
        samples = self._samples(n, request, text_conditions, style)
        _report_copies(samples)
        return [sample.text for sample in samples]

    def _spare(self, request: SampleRequest, text_conditions: TextConditions, style: Style) -> str:
        """A batch costs little more than one sample, so single ones are served from a batch."""
        process, size, spares = self._spares.get(style.raw, (0, 0, []))
        if process == os.getpid():  # a forked worker must not repeat its parent's
            with suppress(IndexError):
                return spares.pop()
        size = min(4 * size + 1, _MOST_SPARES)
        if style.raw and not request.conditions.blocklist:
            text, *spares = self._plain(self._walker(request, None), size)
        else:
            first, *rest = self._samples(size, request, text_conditions, style)
            _report_copies([first])
            text, spares = first.text, [sample.text for sample in rest if not sample.is_copied]
            size = len(spares) + 1
        self._spares[style.raw] = os.getpid(), size, spares
        return text

    def _samples(
        self, n: int, request: SampleRequest, text_conditions: TextConditions, style: Style
    ) -> list[Sample]:
        write = self._writer(request, text_conditions, style)
        return list(islice(write(self._subject(style.about, is_asked=True)), n))

    def paragraphs(
        self,
        n: int,
        size: int,
        request: SampleRequest,
        text_conditions: TextConditions,
        style: Style,
    ) -> list[str]:
        """The prompt and `contains` go to the first sentence, and `ends_with` to the last."""
        prompt, decoding, conditions, randomness = request
        own = others = text_conditions
        if text_conditions.max_chars is not None:
            taken = _check_room(prompt, text_conditions.max_chars)
            # The sentences share what the prompt and the gaps, of up to 2 characters, leave.
            share = max((text_conditions.max_chars - taken - 2 * (size - 1)) // size, 0)
            own = text_conditions._replace(max_chars=taken + share)
            others = text_conditions._replace(max_chars=share)
        later = SampleRequest(
            self.no_prompt, decoding, replace(conditions, contains=()), randomness
        )
        first = self._writer(_without_ending(request), own, style)
        middle = self._writer(_without_ending(later), others, style)
        last = self._writer(later, others, style) if conditions.ends_with else middle
        message = self._subject(style.about, is_asked=True)
        tokenizer = self._model.contents.tokenizer
        openings, texts, samples = first(message), [], []
        try:
            for _ in range(n):
                paragraph = [next(openings)]
                for write in *[middle] * (size - 2), last:
                    said = tokenizer.tokens(" ".join(each.text for each in paragraph[-2:]))
                    subject = self._subject([] if style.raw else [*style.about, *said])
                    paragraph.append(next(write(subject)))
                gaps = ["", *(self._gap_after(sample.text) for sample in paragraph[:-1])]
                texts.append("".join(map(str.__add__, gaps, (each.text for each in paragraph))))
                samples += paragraph
        except NgramError as error:
            if "max_chars" not in error.options:
                raise
            raise NgramError(
                f"{size} sentences do not fit in {option('max_chars')} of "
                f"{text_conditions.max_chars}; raise it, or lower {option('sentences')}"
            ) from None
        _report_copies(samples)
        return texts

    def _writer(
        self, request: SampleRequest, text_conditions: TextConditions, style: Style
    ) -> Callable[[Subject | None], Iterator[Sample]]:
        """A function from a subject to samples. Its walkers are made once, when first needed,
        since setting one up for a rare condition is slow."""
        corpus = None if style.raw else self._corpus
        chooser = Chooser(self._model, request, text_conditions, corpus)
        orders = self._orders_to_try(request, style) or [style.order or self._order]
        requests = self._with_stand_ins(request, style.raw)
        walkers = [cache(partial(self._walker, asked, k)) for asked in requests for k in orders]
        may_join = not style.raw and style.order is None and self._may_join(request)

        def samples(subject: Subject | None) -> Iterator[Sample]:
            walks = [_candidates(walker, subject) for walker in walkers]
            joins = partial(self._joins, request, text_conditions, subject)
            return chooser.samples(joins if may_join else list, walks)

        return samples

    def _subject(self, tokens: list[str], is_asked: bool = False) -> Subject | None:
        if not tokens:
            return None
        columns, is_punctuation = self._model.columns, self._model.vocabulary.is_punctuation
        words = {}
        for token in tokens:
            spelled = {columns[each] for each in (token, token.lower(), token.capitalize())}
            if known := [each for each in spelled if each > EOS and not is_punctuation[each]]:
                words[min(known)] = known
        if not words:
            if is_asked:
                notify(f"The model knows no word of {option('about')}, so it cannot keep to it.")
            return None
        ranks = sorted(words)[-_SUBJECT_WORDS:]  # the vocabulary is in order of falling count
        weights = {
            column: (_ASKED if is_asked else _SAID) * math.log(rank, ranks[-1]) ** _RARITY_POWER
            for rank in ranks
            for column in sorted(words[rank])
        }
        return Subject(np.array([columns[token] for token in tokens], np.int32), weights, is_asked)

    def _may_join(self, request: SampleRequest) -> bool:
        """A join is not drawn word by word, so options such as `top_k` need walks."""
        prompt, decoding, _, _ = request
        contents = self._model.contents
        is_prose = not (contents.tokenizer.is_characters or contents.tokenizer.newlines)
        is_stepwise = decoding.smoothed or decoding.cuts or not (prompt.bos or prompt.tokens)
        # Whoever trains at order 1 or 2 wants wilder text than joins give.
        return is_prose and not is_stepwise and self._order > 2 and self._model.index is not None

    def _joins(
        self, request: SampleRequest, text_conditions: TextConditions, subject: Subject | None
    ) -> Iterator[Iterator[Int32s]]:
        """Streams of joins, starting with the kind that reads best."""
        model, joiner = self._model, self._joiner
        prompt, decoding, conditions, randomness = request
        conditions = prompt.without_other_quotes(model, conditions)
        rules = compile_rules(conditions, model.vocabulary, prompt.tokens)
        copied = _NEARLY_ALL if text_conditions.novel is False else SHARE_COPIED
        room = min(rules.most, (text_conditions.max_chars or math.inf) / _ROOM_FOR_A_WORD)
        rng = np.random.default_rng(randomness.key())
        phrases = conditions.ends_with, *conditions.contains
        lacking = ([word for word in phrase if word not in prompt.tokens] for phrase in phrases)
        required = [max(map(model.columns.__getitem__, words)) for words in lacking if words]
        wanted = (subject.weights if subject else {}) | dict.fromkeys(required, _REQUIRED)
        has_asked_words = bool(required or (subject and subject.is_asked))
        asked = JoinRequest(rules, decoding.temperature, copied, room, has_asked_words)

        prompted, is_free = None, rules is NO_RULES and not prompt.tokens
        levels = [Match.PAIR] if is_free else [Match.PAIR, Match.TOKEN]
        if prompt.tokens:
            endings, prompted = joiner.after(prompt.known_context(model), wanted, asked, rng)
            if subject is None:
                yield endings
        said = subject.ids if subject and not required else np.empty(0, np.int32)
        chosen = joiner.having(wanted, said) if wanted else None
        yield from (joiner.joins(asked, rng, level, prompted, chosen) for level in levels)
        if required and is_slow_to_guide(model):
            # The word may be far from both ends of its sentences, or in none that was kept.
            starts = [start for column in required for start in self._starts_to(column, rng)]
            chosen = joiner.finishing(starts, wanted)
            levels += [Match.CLASS] if prompted else []
            yield from (joiner.joins(asked, rng, level, prompted, chosen) for level in levels)

    def _starts_to(self, column: int, rng: np.random.Generator) -> list[Int32s]:
        """A large model keeps only some of its sentences, but its counts have every word."""
        starts = self._joiner.starts_to(column)
        if starts or not is_anchor(self._model.contents, column):
            return starts
        walker = AnchoredWalker(self._model, NO_RULES, column, rng)
        return [walker.start(2 * MOST_COPIED) for _ in range(FEW_STARTS)]

    def _with_stand_ins(self, request: SampleRequest, raw: bool) -> list[SampleRequest]:
        """The request, preceded by one with stand-ins if its prompt has unknown tokens."""
        if raw or not request.prompt.tokens:
            return [request]
        known = request.prompt.with_known_context(self._model)
        conditions = known.without_other_quotes(self._model, request.conditions)
        if (known.state, conditions) == (request.prompt.state, request.conditions):
            return [request]
        return [request._replace(prompt=known, conditions=conditions), request]

    def _orders_to_try(self, request: SampleRequest, style: Style) -> list[int]:
        """The orders at which to look for new sentences, or none to keep the order as it is."""
        decoding, lower = request.decoding, [k for k in _LOWER_ORDERS if k < self._order]
        may_loop = decoding.top_k == 1 or min(decoding.temperature, decoding.top_p) < _NARROW
        if style.raw or style.order or decoding.smoothed or may_loop:
            return []
        contents = self._model.contents
        bigrams = contents.tables.trie.sizes[1] if lower else 0
        # One order down is always worth a try. Further down needs words, and enough text.
        is_ample = contents.tokenizer.has_word_tokens and bigrams >= _ENOUGH_BIGRAMS
        return [self._order, *lower] if len(lower) == 1 or is_ample else []

    @cached_property
    def _joiner(self) -> Joiner:
        assert self._model.index is not None
        return Joiner(self._model.index)

    @cached_property
    def _corpus(self) -> CorpusStyle:
        return style_of(self._model)

    def _gap_after(self, sentence: str) -> str:
        if self._model.contents.tokenizer.newlines:
            return "\n\n"
        return sentence_gap(sentence) if self._corpus.closes_sentences else "\n"

    def _plain(self, walker: WalkSource, n: int) -> list[str]:
        """Where no walk can be rejected, all are written out in one call."""
        texts: list[str] = []
        while len(texts) < n:
            words, offsets, _ = walker.walks(n - len(texts))
            texts += self._model.typesetter.texts(words, offsets)[: n - len(texts)]
        return texts

    def _walker(self, request: SampleRequest, order: int | None) -> WalkSource:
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


def _candidates(walker: Callable[[], WalkSource], subject: Subject | None) -> Iterator[Int32s]:
    """Walks as they come or, given a subject, those of each batch that are nearest to it."""
    size = 1
    while subject is None:
        yield from walker().walks(size).split()
        size = min(2 * size, _LARGEST_BATCH)

    def nearness(ids: Int32s) -> float:
        return max((subject.weights.get(word, 0) for word in ids.tolist()), default=0)

    while True:
        distinct = {ids.tobytes(): ids for ids in walker().walks(_WALKS_FOR_A_SUBJECT).split()}
        yield from sorted(distinct.values(), key=nearness, reverse=True)[:_NEAREST_WALKS]


def _without_ending(request: SampleRequest) -> SampleRequest:
    return request._replace(conditions=replace(request.conditions, ends_with=()))


def _report_copies(samples: list[Sample]) -> None:
    if copies := sum(sample.is_copied for sample in samples):
        notify(
            f"{copies:,} of {len(samples):,} copy or nearly copy the training text, as the model "
            f"had nothing newer. Train on more text, or lower the {option('order')}."
        )


def _check_room(prompt: Prompt, max_chars: int | None) -> int:
    """Refuse a prompt over `max_chars`. Return its length, or 0 if there is no limit."""
    length = 0 if max_chars is None else len(prompt.write(prompt.tokens).rstrip())
    if max_chars is not None and length > max_chars:
        raise NgramError(
            f"the prompt alone is longer than {option('max_chars')} of {max_chars}; raise it"
        )
    return length


def check_memory(sentences: int) -> None:
    if sentences > _SURELY_FITS and sentences * _BYTES_A_SENTENCE > available_memory():
        raise NgramError(
            f"{sentences:,} sentences would not fit in memory; lower {option('n')} or "
            f"{option('sentences')}, and draw more in a loop"
        )
