"""Choosing how to draw random walks, and saying why when none meets the conditions.

In: a model and a `Request`. Out: `Walks`, from the exact conditional distribution.
A `WalkSource` starts with rejection sampling, and changes to a backward pass if too few walks are
accepted. In a large model it grows walks from a required rare word instead (`AnchoredWalker`).
`_StepwiseWalker` is the slow walker that works on any model, such as an ensemble.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError, notify, option
from ngram.generation.conditions import (
    FAILED,
    MAX_TOKENS,
    NO_RULES,
    Conditions,
    Decoding,
    Rules,
    are_met,
    compile_rules,
    progress_after,
)
from ngram.generation.predictor import BackoffPredictor, Predictor, score_batch
from ngram.generation.prompt import Prompt
from ngram.generation.steps import TOP_P_SLACK
from ngram.generation.walkers import ForwardWalker, GuidedWalker, NotConverged, Walks
from ngram.runtime.arrays import Float64s, Int32s, Int64s
from ngram.runtime.randomness import Randomness
from ngram.store.access import ABSENT, find_entries, unigram_of
from ngram.store.contents import Contents
from ngram.tokens.vocabulary import BOS, EOS, UNK

# From this size a backward pass takes many seconds. Plain walks soon meet the commonest words.
MANY_CONTEXTS, COMMON_WORDS = 1_000_000, 5_000
# A step to the left searches many rows, and counts as this many plain steps.
STEP_COST = 100
_MOST_ANCHORED, _MOST_REMEMBERED = 32, 1_000

# Steps without a finished walk before plain walks are given up, in a kernel and in Python.
PATIENCE, STEPWISE_PATIENCE = 20 * MAX_TOKENS, MAX_TOKENS
# A backward pass costs about this many forward steps for each entry and automaton state.
STEPS_AN_ENTRY = 3
# With this many contexts, as a book has, a backward pass is a wait that people notice.
SLOW_CONTEXTS = 50_000
# An ensemble's steps without a finished walk before importance resampling, or before giving up.
_BEFORE_PROPOSING, _ENSEMBLE_PATIENCE = 2_000, 20_000
_PROPOSALS, _MOST_AT_ONCE = 64, 256

# Steps after which a call starts no further walk, so that its caller can change course.
_STEPWISE_ROUND = 500
# Ranked words held at once, at 16 bytes each.
_MAX_REMEMBERED = 20_000_000
# Remembering a state takes as much memory as this many more words.
_WORDS_A_STATE = 50
# Up to here a predictor's own ranking is quicker than sorting its distribution.
_FEW = 1_000


class Request(NamedTuple):
    """What is asked of a sentence. Walks use the fields up to `randomness`; `choosing` the rest."""

    prompt: Prompt
    context: list[str]
    """The tokens to go on from: the prompt's, or stand-ins for them."""
    decoding: Decoding
    conditions: Conditions
    randomness: Randomness
    seen: set[str]
    """The sentences that the call has given so far."""
    raw: bool
    novel: bool | None
    unique: bool = False
    max_chars: int | None = None
    order: int | None = None


def is_slow_to_guide(model: Predictor) -> bool:
    return model.state_count >= SLOW_CONTEXTS


class WalkSource:
    """Hands out walks, and changes to a fallback once too many have been rejected.

    For a plain model that is a guided walker. An `ensemble` cannot be guided, so its word model
    proposes sentences, and it picks among them by importance resampling.
    """

    def __init__(
        self, model: BackoffPredictor, request: Request, ensemble: Predictor | None = None
    ) -> None:
        self._model, self._request, self._wasted, self._kept = model, request, 0, 0
        prompt, context, decoding, conditions, randomness = request[:5]
        rules = compile_rules(conditions, model.vocabulary, prompt.tokens)
        self._start = (ensemble or model).start(context, prompt.bos)
        self._is_cut = decoding.smoothed and decoding.cuts
        self._draw: Callable[[int], Walks]
        self._fallback: Callable[[], Callable[[int], Walks]] | None = None
        self._patience, self._fallback_cost = PATIENCE, math.inf
        if ensemble:
            resampled = partial(self._resampled, WalkSource(model, request), ensemble)
            rules = rules._replace(most=min(rules.most, _ENSEMBLE_PATIENCE))
            self._draw = _StepwiseWalker(ensemble, request, rules, self._start).walks
            self._patience = _ENSEMBLE_PATIENCE
            # Under top-k or top-p, the word model may take steps that the ensemble rules out.
            if conditions.given and not decoding.cuts:
                self._fallback, self._patience = lambda: resampled, _BEFORE_PROPOSING
        elif self._is_cut or not model.steps.is_stable(decoding):
            self._draw = _StepwiseWalker(model, request, rules, self._start).walks
            self._patience = STEPWISE_PATIENCE
        else:
            if (anchor := self._anchor()) is not None:
                self._draw = AnchoredWalker(model, rules, anchor, randomness.generator).walks
            else:
                key = randomness.key()
                self._draw = ForwardWalker(model, decoding, rules, self._start, key).walks
            entries = model.contents.tables.trie.size * len(rules.accepts)
            self._fallback, self._fallback_cost = self._guided, STEPS_AN_ENTRY * entries

    def walks(self, wanted: int) -> Walks:
        """Some finished walks, perhaps more or fewer than are wanted."""
        failed_steps = 0
        while failed_steps < self._patience:
            walks = self._draw(wanted)
            kept = len(walks.offsets) - 1
            if kept >= wanted:
                return walks
            self._kept += kept
            self._wasted += walks.spent - len(walks.words) - kept
            failed_steps += walks.spent
            is_stuck = not kept and failed_steps >= self._patience
            is_slow = self._wasted / (self._kept + 1) * (wanted - kept) > self._fallback_cost
            if (fallback := self._fallback) and (is_stuck or is_slow):
                self._fallback = None
                with suppress(NotConverged):
                    self._draw, failed_steps = fallback(), 0
            if kept:
                return walks
        raise self._gave_up()

    def _anchor(self) -> int | None:
        """The word to grow walks from, if there is one and that would give exact draws."""
        contents, (prompt, _, decoding, conditions) = self._model.contents, self._request[:4]
        if decoding != Decoding() or prompt.tokens or not prompt.bos:
            return None
        words = chain(*conditions.contains, conditions.ends_with)
        # The vocabulary is in order of falling count.
        rarest = max(map(self._model.columns.__getitem__, words), default=None)
        if rarest is None or not is_anchor(contents, rarest):
            return None
        return None if contents.counts_for("sample")[unigram_of(UNK)] else rarest

    def _guided(self) -> Callable[[int], Walks]:
        model, (prompt, _, decoding, conflict, randomness) = self._model, self._request[:5]

        def backward_pass(conditions: Conditions) -> GuidedWalker:
            rules = compile_rules(conditions, model.vocabulary, prompt.tokens)
            return GuidedWalker(model, decoding, rules, self._start, randomness.generator)

        if is_slow_to_guide(model):
            notify("Few sentences meet this request. Finding them in so large a model is slow.")
        if (walker := backward_pass(conflict)).chance > 0:
            return walker.walks
        del walker
        # Drop each condition without which the rest still fail, to name only those at fault.
        for name in conflict.given:
            with suppress(NotConverged):
                if not backward_pass(conflict.without(name)).chance > 0:
                    conflict = conflict.without(name)
        if not (names := conflict.given):
            raise _cannot_end(decoding)
        where = " after this prompt" if prompt.tokens else ""
        remedy = "loosen it" if len(names) == 1 else "loosen one of them"
        if wider := _ways_to_widen(decoding):
            where += f" with {wider} so low"
            remedy += f", or raise {wider}"
        elif not decoding.smoothed:
            remedy += f", or use {option('smoothed', True)}"
        raise NgramError(f"no sentence of this model meets {_together(names)}{where}; {remedy}")

    def _resampled(self, proposer: "WalkSource", ensemble: Predictor, wanted: int) -> Walks:
        prompt, _, decoding, _, randomness = self._request[:5]
        size, proposed = min(wanted, _MOST_AT_ONCE) * _PROPOSALS, list[Int32s]()
        while len(proposed) < size:
            proposed += proposer.walks(size - len(proposed)).split()
        texts = [prompt.tokens + self._model.vocabulary.spell(words) for words in proposed[:size]]
        mixed, plain = (
            score_batch(each, texts, bos=prompt.bos).totals() for each in (ensemble, self._model)
        )
        # The largest log-weight plus Gumbel noise is a draw in proportion to the weights.
        noisy = (mixed - plain) * decoding.power + randomness.generator.gumbel(size=size)
        picks = noisy.reshape(-1, _PROPOSALS).argmax(axis=1) + np.arange(0, size, _PROPOSALS)
        return Walks.of([proposed[pick] for pick in picks], size)

    def _gave_up(self) -> NgramError:
        decoding, names = self._request.decoding, self._request.conditions.given
        smoothed, wider = option("smoothed"), _ways_to_widen(decoding)
        if not names:
            return _cannot_end(decoding)
        if self._is_cut:
            both = f"both {smoothed} and {wider}"
            remedy = f"with {both} only rejection sampling is possible, so drop one"
        elif not self._model.steps.is_stable(decoding):
            remedy = (
                "this model's back-off weights are too large for anything but rejection sampling; "
                f"raise {option('temperature')}, or drop {smoothed}"
            )
        elif wider:
            remedy = f"walks go round in loops, so raise {wider}, or give {option('max_words')}"
        else:
            shorter = option("max_words")
            remedy = f"solving it exactly would pass a limit, so loosen it or give a low {shorter}"
        return NgramError(f"no sample met {_together(names)} in {self._patience:,} steps; {remedy}")


def _ways_to_widen(decoding: Decoding) -> str:
    """The options that narrow each step; "" if none does."""
    is_narrowing = {
        "temperature": decoding.temperature < 1,
        "top_k": decoding.top_k is not None and decoding.temperature > 0,
        "top_p": decoding.top_p < 1,
    }
    names = " or ".join(option(name) for name, narrows in is_narrowing.items() if narrows)
    return f"the {names}" if names else ""


def _together(names: Iterable[str]) -> str:
    return " together with ".join(map(option, names))


def _cannot_end(decoding: Decoding) -> NgramError:
    if wider := _ways_to_widen(decoding):
        remedy = f"walks go round in loops, so raise {wider}"
    else:
        remedy = f"change the prompt, or try {option('smoothed', not decoding.smoothed)}"
    return NgramError(f"the sample cannot reach the end of a sentence; {remedy}")


def is_anchor(contents: Contents, column: int) -> bool:
    """Whether the model is large, the word is rare, and the counts can be run backwards."""
    trie, counts = contents.tables.trie, contents.counts
    if trie.row_count < MANY_CONTEXTS or column < COMMON_WORDS or counts is None:
        return False
    return trie.order > 1 and contents.has_text_counts and bool(counts[unigram_of(column)])


class AnchoredWalker:
    """Walks backwards from a word to <s> by the corpus's counts, and then forwards to </s>.

    A sentence that has the word n times comes up n times too often, so one in n is kept.
    """

    def __init__(
        self, model: BackoffPredictor, rules: Rules, anchor: int, rng: np.random.Generator
    ) -> None:
        self._model, self._rules, self._anchor, self._rng = model, rules, anchor, rng
        self._trie, self._counts = model.contents.tables.trie, model.contents.counts_for("sample")
        self._first_state = model.start("")
        self._extensions = lru_cache(_MOST_REMEMBERED)(self._find_extensions)

    def walks(self, wanted: int) -> Walks:
        tried = [self._walk() for _ in range(min(wanted, _MOST_ANCHORED))]
        offsets = np.cumsum([0, *map(len, tried)])
        is_met = are_met(self._rules, [(np.concatenate(tried), offsets[:-1], offsets[1:])])
        kept = [words for words, is_kept in zip(tried, is_met, strict=True) if is_kept]
        return Walks.of(kept, STEP_COST * (offsets.item(-1) + 1))

    def _walk(self) -> Int32s:
        """A sentence that has the anchor, or no words if it is not to be kept."""
        model, start = self._model, self.start(self._rules.most)
        state = self._first_state
        for word in start.tolist():
            state = model.advance(state, word)[1]
        key = int(self._rng.integers(1 << 63))
        rest, offsets, _ = ForwardWalker(model, Decoding(), NO_RULES, state, key).walks(1)
        words = np.concatenate([start, rest])
        is_kept = self._rng.random() * np.count_nonzero(words == self._anchor) < 1
        return words if is_kept and len(offsets) > 1 else words[:0]

    def start(self, longest: int) -> Int32s:
        """The words of a sentence up to the anchor. It stops when they are over `longest`."""
        words = [self._anchor]
        while len(words) <= longest:
            _, firsts, running = self._extensions(tuple(words[: self._trie.order - 1]))
            if not len(running) or not running[-1]:  # only in a damaged file
                break
            word = firsts.item(running.searchsorted(self._rng.random() * running[-1], side="right"))
            if word == BOS:
                break
            words.insert(0, word)
        return np.array(words, np.int32)

    def _find_extensions(self, context: tuple[int, ...]) -> tuple[Int64s, Int32s, Int64s]:
        """The n-grams that are one word and then the context, those words, and the running sum of
        their counts."""
        trie = self._trie
        if len(context) == 1:
            entries = trie.level(2).start + np.flatnonzero(self._model.bigram_ends == context[0])
            firsts = trie.words_of(trie.rows_of(entries))
        else:
            shorter, firsts, _ = self._extensions(context[:-1])
            entries = find_entries(trie, shorter, np.full(len(shorter), context[-1]))
            entries, firsts = entries[entries != ABSENT], firsts[entries != ABSENT]
        return entries, firsts, self._counts[entries].cumsum(dtype=np.int64)


class _StepwiseWalker:
    """Walks on any predictor, one step at a time. Each state is ranked when a walk comes to it.

    This serves an ensemble, and a smoothed model under top-k or top-p, where the cut falls across
    all the rows that a state backs off to. It also serves where back-offs are too large for the
    other walkers' sums to be exact.
    """

    def __init__(self, predictor: Predictor, request: Request, rules: Rules, start: int) -> None:
        self._predictor, self._decoding, self._rules = predictor, request.decoding, rules
        self._start, self._rng = start, request.randomness.generator
        self._options: dict[int, tuple[Sequence[int], Sequence[float], dict[int, int]]] = {}
        self._remembered = 0

    def walks(self, wanted: int) -> Walks:
        kept, spent = list[Int32s](), 0
        while len(kept) < wanted and spent < _STEPWISE_ROUND:
            walk, is_kept = self._walk()
            spent += len(walk) + 1
            if is_kept:
                kept.append(np.array(walk, np.int32))
        return Walks.of(kept, spent)

    def _walk(self) -> tuple[list[int], bool]:
        rules, walk, state, progress = self._rules, list[int](), self._start, 0
        while progress != FAILED and len(walk) <= rules.most:
            words, running, states = self._options.get(state) or self._remember(state)
            if not running:
                break
            word = words[bisect_right(running, self._rng.random() * running[-1], hi=len(words) - 1)]
            if word == EOS:
                return walk, bool(rules.accepts[progress]) and len(walk) >= rules.least
            walk.append(word)
            if word not in states:
                states[word] = self._predictor.advance(state, word)[1]
            state = states[word]
            progress = progress_after(rules, progress, word) if len(rules.kinds) else progress
        return walk, False

    def _remember(self, state: int) -> tuple[Sequence[int], Sequence[float], dict[int, int]]:
        """The words that may come next, the running sum of their weights, and where they lead."""
        words, probs = self._candidates(state)
        if self._decoding.power != 1 and len(probs):
            probs = (probs / probs.max()) ** self._decoding.power
        running = probs.cumsum()
        if self._decoding.top_p < 1 and len(words):
            size = running.searchsorted((self._decoding.top_p - TOP_P_SLACK) * running[-1]) + 1
            words, running = words[:size].copy(), running[:size].copy()
        self._remembered += len(words) + _WORDS_A_STATE
        if self._remembered > _MAX_REMEMBERED:
            self._options, self._remembered = {}, 0
        self._options[state] = words.data, running.data, {}
        return self._options[state]

    def _candidates(self, state: int) -> tuple[Int64s, Float64s]:
        """The possible words and their probabilities, likeliest first under top-k or top-p."""
        top_k = self._decoding.top_k
        if top_k and top_k <= _FEW:
            best = np.array(self._predictor.ranking(state)(top_k, "", False)).reshape(-1, 2)
            return best[:, 0].astype(np.int64), best[:, 1]
        probs = self._predictor.probs(state)
        probs[[UNK, BOS]] = 0
        words = np.flatnonzero(probs)
        if self._decoding.cuts:
            words = words[np.argsort(-probs[words], kind="stable")[:top_k]]
        return words, probs[words]
