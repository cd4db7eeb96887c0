"""Random sentences, and paragraphs of them. `Sampler.sample` is the entry.

In: a prompt, a way to draw, and conditions. Out: texts that meet them.
Order: candidates come from `joins` of kept sentences or, failing those, from `walks` on the chain.
`choosing` writes them out, and drops fragments and copies.
"""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.errors import NgramError, notify, option, whole_number
from ngram.generation.choosing import Chooser, CorpusStyle, Sample
from ngram.generation.conditions import NO_RULES, Conditions, Decoding, compile_rules
from ngram.generation.joins import FEW_STARTS, MOST_COPIED, SHARE_COPIED, Joiner, JoinRequest, Match
from ngram.generation.predictor import BackoffPredictor, Predictor
from ngram.generation.prompt import Prompt, sentence_gap
from ngram.generation.walks import AnchoredWalker, Request, WalkSource, is_anchor, is_slow_to_guide
from ngram.runtime.arrays import Int32s
from ngram.runtime.memory import available_memory
from ngram.runtime.randomness import Randomness, Seed
from ngram.runtime.workspace import thread_count
from ngram.smoothing.methods import shortened
from ngram.tokens.vocabulary import EOS

# The least that a string and its place in a list take.
_BYTES_A_SENTENCE = 64
_SURELY_FITS = 1_000_000
_PLAIN = Decoding()
# The largest batches that single samples are served from.
_SPARES, _RAW_SPARES = 48, 256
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


class Subject(NamedTuple):
    """What a sentence is to be about."""

    ids: Int32s
    weights: dict[int, float]
    """The bonus for each of its rarest words, by column."""
    is_asked: bool
    """Whether it is the user's message, and not the sentences before."""


class Sampler:
    def __init__(self, model: BackoffPredictor, ensemble: Predictor | None) -> None:
        self._model, self._ensemble, self._order = model, ensemble, model.order
        self._tokenizer, self._no_prompt = model.contents.tokenizer, Prompt(model, "")
        self._shorter: dict[tuple[int, bool], BackoffPredictor] = {}
        self._spares: dict[bool, tuple[int, int, list[str]]] = {}
        """For raw samples and others: the process that drew the last batch, that batch's size, and
        what is left of it."""

    def sample(
        self,
        n: int,
        text: Text,
        decoding: Decoding,
        conditions: Conditions,
        *,
        seed: Seed,
        bos: bool,
        max_chars: int | None,
        about: Text | None,
        sentences: int,
        order: int | None,
        unique: bool,
        novel: bool | None,
        raw: bool,
    ) -> list[str]:
        """`Model.sample` describes the options."""
        self._model.contents.check_file()
        n, size = whole_number("n", n, 0), whole_number("sentences", sentences, 1)
        if n * size > _SURELY_FITS and n * size * _BYTES_A_SENTENCE > available_memory():
            raise NgramError(
                f"{n * size:,} sentences would not fit in memory; lower {option('n')} or "
                f"{option('sentences')}, and draw more in a loop"
            )
        order = None if order is None else whole_number("order", order, 1, self._order)
        max_chars = None if max_chars is None else whole_number("max_chars", max_chars, 1)
        raw, novel = bool(raw), None if novel is None and not raw else bool(novel)
        is_plain = not (max_chars or novel or unique) and about is None
        is_bare = bos and isinstance(text, str) and not text and (raw or novel is None)
        is_usual = decoding == _PLAIN and not order and conditions.given in ([], ["blocklist"])
        if n == size == 1 and seed is None and is_plain and is_bare and is_usual:
            return [self._spare(conditions, raw)]

        prompt = Prompt(self._model, text, bos, raw)
        drawing = prompt, prompt.tokens, decoding, conditions, Randomness(seed)
        request = Request(*drawing, set(), raw, novel, unique, max_chars, order)
        message = [] if about is None else self._message(about, raw)
        taken = len(prompt.write(prompt.tokens).rstrip()) if max_chars else 0
        if max_chars and taken > max_chars:
            raise NgramError(
                f"the prompt alone is longer than {option('max_chars')} of {max_chars}; raise it"
            )
        if size > 1:
            return self._paragraphs(n, size, request, message, taken)
        if raw and is_plain and not (prompt.tokens or conditions.contains or conditions.blocklist):
            return self._unchecked(n, request)
        samples = list(islice(self._writer(request)(self._subject(message, is_asked=True)), n))
        _report_copies(samples)
        return [sample.text for sample in samples]

    def _message(self, about: Text, raw: bool) -> list[str]:
        tokens = self._tokenizer.tokens(about)
        if tokens and self._tokenizer.is_characters:
            raise NgramError(
                f"{option('about')} looks for words, and this model's tokens are characters; "
                f"use {option('contains')}, or train a model of words"
            )
        if tokens and raw:
            raise NgramError(
                f"{option('raw', True)} takes the draws as they come, whatever they are "
                f"{option('about')}; drop one of the two"
            )
        return tokens

    def _spare(self, conditions: Conditions, raw: bool) -> str:
        """A batch costs little more than one sample, so single ones are served from a batch."""
        process, size, spares = self._spares.get(raw, (0, 0, []))
        if process == os.getpid():  # a forked worker must not repeat its parent's
            with suppress(IndexError):
                return spares.pop()
        size = min(4 * size + 1, _RAW_SPARES if raw else _SPARES)
        drawing = self._no_prompt, self._no_prompt.tokens, _PLAIN, conditions, Randomness(None)
        request = Request(*drawing, set(), raw, novel=False if raw else None)
        if raw and not conditions.blocklist:
            text, *spares = self._unchecked(size, request)
        else:
            first, *rest = islice(self._writer(request)(None), size)
            _report_copies([first])
            text, spares = first.text, [sample.text for sample in rest if not sample.is_copied]
        self._spares[raw] = os.getpid(), len(spares) + 1, spares
        return text

    def _unchecked(self, n: int, request: Request) -> list[str]:
        """Where no walk can be rejected for its text, many are written out in one call."""
        source, texts = self._source(request, request.order or self._order), list[str]()
        while len(texts) < n:
            words, offsets, _ = source.walks(n - len(texts))
            texts += self._tokenizer.kind.write_many(self._model.vocabulary.spell(words), offsets)
        return texts[:n]

    def _paragraphs(
        self, n: int, size: int, request: Request, message: list[str], taken: int
    ) -> list[str]:
        """The prompt and `contains` go to the first sentence, and `ends_with` to the last."""
        conditions, max_chars = replace(request.conditions, contains=()), request.max_chars
        later = request._replace(prompt=self._no_prompt, context=[], conditions=conditions)
        if max_chars:
            # The sentences share what the prompt has not `taken`, less gaps of up to 2 characters.
            share = max((max_chars - taken - 2 * (size - 1)) // size, 0)
            request = request._replace(max_chars=taken + share)
            later = later._replace(max_chars=share)
        first, middle = (
            self._writer(each._replace(conditions=replace(each.conditions, ends_with=())))
            for each in (request, later)
        )
        last = self._writer(later) if conditions.ends_with else middle
        openings, texts, samples = first(self._subject(message, is_asked=True)), [], []
        try:
            for _ in range(n):
                paragraph = [next(openings)]
                for write in *[middle] * (size - 2), last:
                    said = self._tokenizer.tokens(" ".join(each.text for each in paragraph[-2:]))
                    subject = None if request.raw else self._subject([*message, *said])
                    paragraph.append(next(write(subject)))
                earlier = (each.text + self._gap_after(each.text) for each in paragraph[:-1])
                texts.append("".join(earlier) + paragraph[-1].text)
                samples += paragraph
        except NgramError as error:
            if "max_chars" not in error.options:
                raise
            raise NgramError(
                f"{size} sentences do not fit in {option('max_chars')} of {max_chars}; "
                f"raise it, or lower {option('sentences')}"
            ) from None
        _report_copies(samples)
        return texts

    def _gap_after(self, sentence: str) -> str:
        if self._tokenizer.newlines:
            return "\n\n"
        return sentence_gap(sentence) if self._style.closes_sentences else "\n"

    def _writer(self, request: Request) -> Callable[[Subject | None], Iterator[Sample]]:
        """A function from a subject to samples. Its sources of walks are made once, when first
        needed, since setting one up for a rare condition is slow."""
        chooser = Chooser(self._model, request, None if request.raw else self._style)
        orders, requests = self._orders_to_try(request), self._with_stand_ins(request)
        sources = [cache(partial(self._source, each, k)) for each in requests for k in orders]
        return lambda subject: chooser.samples(
            partial(self._joins, requests[0], subject),
            [_candidates(source, subject) for source in sources],
        )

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

    def _joins(self, request: Request, subject: Subject | None) -> Iterator[Iterator[Int32s]]:
        """Streams of joins, starting with the kind that reads best."""
        model, (prompt, context, decoding, conditions, randomness) = self._model, request[:5]
        is_prose = not (self._tokenizer.is_characters or self._tokenizer.newlines)
        # A join is not drawn word by word, so options such as `top_k` need walks.
        is_stepwise = request.raw or request.order or decoding.smoothed or decoding.cuts
        # Whoever trains at order 1 or 2 wants wilder text than joins give.
        is_wild = self._order <= 2 or not (prompt.bos or prompt.tokens)
        if not is_prose or is_stepwise or is_wild or (joiner := self._joiner) is None:
            return
        rules = compile_rules(conditions, model.vocabulary, prompt.tokens)
        copied = _NEARLY_ALL if request.novel is False else SHARE_COPIED
        room = min(rules.most, (request.max_chars or math.inf) / _ROOM_FOR_A_WORD)
        rng = np.random.default_rng(randomness.key())
        phrases = conditions.ends_with, *conditions.contains
        lacking = ([word for word in phrase if word not in prompt.tokens] for phrase in phrases)
        required = [max(map(model.columns.__getitem__, words)) for words in lacking if words]
        wanted = (subject.weights if subject else {}) | dict.fromkeys(required, _REQUIRED)
        has_asked_words = bool(required or (subject and subject.is_asked))
        asked = JoinRequest(rules, rng, decoding.temperature, copied, room, has_asked_words)

        prompted, is_free = None, rules is NO_RULES and not prompt.tokens
        levels = [Match.PAIR] if is_free else [Match.PAIR, Match.TOKEN]
        if prompt.tokens:
            endings, prompted = joiner.after(context, wanted, asked)
            if subject is None:
                yield endings
        said = subject.ids if subject and not required else np.empty(0, np.int32)
        chosen = joiner.having(wanted, said) if wanted else None
        yield from (joiner.joins(asked, level, prompted, chosen) for level in levels)
        if required and is_slow_to_guide(model):
            # The word may be far from both ends of its sentences, or in none that was kept.
            starts = [each for column in required for each in self._starts_to(joiner, column, rng)]
            chosen = joiner.finishing(starts, wanted)
            levels += [Match.CLASS] if prompted else []
            yield from (joiner.joins(asked, level, prompted, chosen) for level in levels)

    def _starts_to(self, joiner: Joiner, column: int, rng: np.random.Generator) -> list[Int32s]:
        """A large model keeps only some of its sentences, but its counts have every word."""
        starts = joiner.starts_to(column)
        if starts or not is_anchor(self._model.contents, column):
            return starts
        walker = AnchoredWalker(self._model, NO_RULES, column, rng)
        return [walker.start(2 * MOST_COPIED) for _ in range(FEW_STARTS)]

    def _with_stand_ins(self, request: Request) -> list[Request]:
        """The request with stand-ins for unknown tokens, and then as it is if that differs."""
        model, prompt = self._model, request.prompt
        if request.raw or not prompt.tokens:
            return [request]
        conditions = prompt.without_other_quotes(model, request.conditions)
        known = request._replace(context=prompt.known_context(model), conditions=conditions)
        is_alike = model.start(known.context, prompt.bos) == model.start(prompt.tokens, prompt.bos)
        return [known] if is_alike and conditions == request.conditions else [known, request]

    def _orders_to_try(self, request: Request) -> list[int]:
        """The orders at which to look for new sentences."""
        decoding, lower = request.decoding, [k for k in _LOWER_ORDERS if k < self._order]
        may_loop = decoding.top_k == 1 or min(decoding.temperature, decoding.top_p) < _NARROW
        if request.raw or request.order or decoding.smoothed or may_loop or not lower:
            return [request.order or self._order]
        # One order down is always worth a try. Further down needs words, and enough text.
        bigrams = self._model.contents.tables.trie.sizes[1]
        is_ample = self._tokenizer.has_word_tokens and bigrams >= _ENOUGH_BIGRAMS
        return [self._order, *lower] if len(lower) == 1 or is_ample else [self._order]

    def _source(self, request: Request, order: int) -> WalkSource:
        smoothed = request.decoding.smoothed
        if order == self._order:
            return WalkSource(self._model, request, self._ensemble if smoothed else None)
        if (order, smoothed) not in self._shorter:
            contents = shortened(self._model.contents, order, smoothed, thread_count(None))
            self._shorter[order, smoothed] = BackoffPredictor(contents)
        return WalkSource(self._shorter[order, smoothed], request)

    @cached_property
    def _joiner(self) -> Joiner | None:
        return Joiner(self._model.index) if self._model.index else None

    @cached_property
    def _style(self) -> CorpusStyle:
        return CorpusStyle(self._model)


def _candidates(source: Callable[[], WalkSource], subject: Subject | None) -> Iterator[Int32s]:
    """Walks as they come or, given a subject, those of each batch that are nearest to it."""
    size = 1
    while subject is None:
        yield from source().walks(size).split()
        size = min(2 * size, _LARGEST_BATCH)

    def nearness(ids: Int32s) -> float:
        return max((subject.weights.get(word, 0) for word in ids.tolist()), default=0)

    while True:
        distinct = {ids.tobytes(): ids for ids in source().walks(_WALKS_FOR_A_SUBJECT).split()}
        yield from sorted(distinct.values(), key=nearness, reverse=True)[:_NEAREST_WALKS]


def _report_copies(samples: list[Sample]) -> None:
    if copies := sum(sample.is_copied for sample in samples):
        notify(
            f"{copies:,} of {len(samples):,} copy or nearly copy the training text, as the model "
            f"had nothing newer. Train on more text, or lower the {option('order')}."
        )
