"""The interface of KenLM's Python module, version 0.3.0, for programs that were written for it.

As there, text is split at white space and looked up as it stands, logarithms are in base 10, and an
unknown word gets all of P(<unk>). A model is one of KenLM's binary files, an ARPA file, or a file
that `ngram train` saved.

>>> model.save("story.arpa")
>>> peer, before, after = Model("story.arpa"), State(), State()
>>> peer.BeginSentenceWrite(before)
>>> round(peer.BaseScore(before, "The", after) - peer.score("The", eos=False), 6)
0.0
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError
from ngram.formats.arpa.conventions import LN_10, escape, needs_escapes, with_refunds
from ngram.formats.dispatch import load_model
from ngram.generation.kenlm import KenlmPredictor
from ngram.runtime.jit import brief_kernel
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.runtime.workspace import chunks, thread_count
from ngram.scoring.score import Arrays, SentenceScorer, word_scorer
from ngram.store.access import (
    backoff_of,
    follow,
    has_row,
    level_start,
    link_of,
    prefetch_backoff,
    prefetch_link,
    prefetch_row,
    row_start,
    row_stop,
    state_after,
)
from ngram.store.contents import Contents
from ngram.store.kenlm import KenlmTables
from ngram.store.tables import STUPID_BACKOFF, AnyTables, Tables
from ngram.store.trie import BOS_ENTRY, ROOT
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, UNK, Vocabulary

_Path = str | bytes | os.PathLike[str]
# What ARPA files give in place of the logarithm of 0, as for <s>, which is never predicted.
_NEVER = -99.0
_IMPOSSIBLE = -math.inf


class LoadMethod:
    LAZY, POPULATE_OR_LAZY, POPULATE_OR_READ, READ, PARALLEL_READ = range(5)


class ARPALoadComplain:
    ALL, EXPENSIVE, NONE = range(3)


@dataclass(slots=True)
class Config:
    """These say how KenLM loads a file. They change no score, and have no effect here."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class FullScoreReturn(NamedTuple):
    log_prob: float
    ngram_length: int
    oov: bool


@dataclass(init=False, repr=False, order=True, unsafe_hash=True)
class State:
    """A context, which a model's methods write. A new one is the empty context."""

    _row: int = ROOT

    def __copy__(self) -> "State":
        copy = State()
        copy._row = self._row
        return copy


class Model:
    def __init__(self, path: _Path, config: Config | None = None) -> None:
        self.path = os.fsencode(os.path.abspath(path))  # noqa: PTH100 (Path would keep any "..")
        try:
            contents = _as_kenlm_reads_it(os.fsdecode(self.path))
        except NgramError as error:
            raise OSError(f"Cannot read model {os.fsdecode(path)!r} ({error})") from error
        self._tokenizer, self._watch = contents.tokenizer, contents.watch
        self._columns = {word: column for column, word in enumerate(contents.vocabulary)}
        self._sentences: SentenceScorer
        self._full_score: DirectCall | _BinaryScore
        if isinstance(contents.tables, KenlmTables):
            self._sentences = binary = KenlmPredictor(contents, contents.tables)
            self.order, self._full_score, self._states = binary.order, _BinaryScore(binary), 0
        else:
            self._sentences, self.order = SentenceScorer(contents), contents.tables.trie.order
            self._step, self._states = word_scorer(contents), contents.tables.trie.row_count
            listed_bos = max(contents.listed_bos, _NEVER * LN_10)
            self._full_score = DirectCall(_full_score, Pinned((contents.tables, listed_bos)))
        self._after_bos: int = self._full_score.call(ROOT, BOS)[1]

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """log10 P(sentence </s> | <s>)."""
        if (watch := self._watch) is not None and perf_counter() >= watch.due:
            watch.check()
        if type(sentence) is not str:
            sentence = _text(sentence)
        # KenLM scores <s> and </s> in the text as words, but `SentenceScorer` does not.
        if "s>" not in sentence:
            logprob = self._sentences.score(sentence, bos, eos)[0]
            if logprob > _IMPOSSIBLE:
                return logprob / LN_10
        return sum(scored[0] for scored in self.full_scores(sentence, bos, eos))

    def perplexity(self, sentence: str | bytes) -> float:
        """Over the words and </s>."""
        tokens = len(self._tokenizer.kind.split(_text(sentence))) + 1
        return math.pow(10, -self.score(sentence) / tokens)

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """For each token: its log10 probability, the length matched, and whether it is unknown."""
        if self._watch is not None:
            self._watch.check()
        text, figures = _text(sentence), []

        def keep(arrays: Arrays, size: int) -> None:
            for array in arrays.logprobs[: 1 + size] / LN_10, arrays.orders, arrays.is_unknown:
                figures.append(array[1 : 1 + size].tolist())

        if "s>" not in text and self._sentences.score(text, bos, eos, keep)[0] > _IMPOSSIBLE:
            return zip(*figures, strict=True)
        state, words = State(), self._tokenizer.kind.split(text)
        state._row = self._after_bos if bos else ROOT
        if eos:
            words.append(MARKERS[EOS])
        return (self.BaseFullScore(state, word, state) for word in words)

    def BeginSentenceWrite(self, state: State) -> None:
        state._row = self._after_bos

    def NullContextWrite(self, state: State) -> None:
        state._row = ROOT

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        """log10 P(word | in_state). The context after the word is written to `out_state`."""
        if (watch := self._watch) is not None and perf_counter() >= watch.due:
            watch.check()
        if (column := self._columns.get(word, UNK)) > EOS and (row := in_state._row) < self._states:
            logprob, out_state._row = self._step.call(row, column)
            return logprob / LN_10 if logprob > _IMPOSSIBLE else _NEVER
        scored, out_state._row = self._full_score.call(in_state._row, column or _unknown(word))
        return scored[0]

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        """`BaseScore`, with the length matched and whether the word is unknown."""
        if (watch := self._watch) is not None and perf_counter() >= watch.due:
            watch.check()
        column = self._columns.get(word) or _unknown(word)
        scored, out_state._row = self._full_score.call(in_state._row, column)
        # This skips a named tuple's constructor, which would take as long as the scoring.
        return tuple.__new__(FullScoreReturn, scored)

    def __contains__(self, word: str | bytes) -> bool:
        return self._columns.get(word if type(word) is str else _text(word), UNK) != UNK

    def __repr__(self) -> str:
        return f"<Model from {os.fsencode(Path(os.fsdecode(self.path)).name)!r}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self.path,)


LanguageModel = Model


class _BinaryScore:
    """What `_full_score` does, for one of KenLM's own files."""

    def __init__(self, binary: KenlmPredictor) -> None:
        self._follow, self._states = binary.follow, binary.state_count

    def call(self, state: int, column: int) -> tuple[tuple[float, int, bool], int]:
        logprob, length, state = self._follow(state if state < self._states else ROOT, column)
        return (logprob / LN_10, length, column == UNK), state


def _as_kenlm_reads_it(path: str) -> Contents:
    """The model as its ARPA file spells it, without the settings that only this package reads."""
    threads = thread_count(None)
    contents, view = load_model(path, None, False, None, threads, as_written=True)
    if isinstance(contents.tables, KenlmTables):
        return contents
    contents.refuse_ensemble("KenLM's interface")
    if view is not None:
        raise NgramError("KenLM's interface needs a plain model; save this view's .model")
    if contents.smoothing.name == STUPID_BACKOFF:
        contents = replace(contents, tables=with_refunds(contents.full_tables(threads)))
    elif contents.smoothing.name != "kneser-ney" and _has_zeros(contents.tables):
        # In an ARPA file each zero probability or back-off weight is -99, and these add up.
        trie, *values = contents.full_tables(threads)
        logprobs, backoffs = (np.nan_to_num(each, neginf=_NEVER * LN_10) for each in values)
        logprobs[BOS_ENTRY] = _IMPOSSIBLE
        contents = replace(contents, tables=Tables(trie, logprobs, backoffs))
    words = contents.vocabulary
    spelled = map(escape, words) if needs_escapes("".join(words)) else words
    return replace(contents, tokenizer=Tokenizer("whitespace"), vocabulary=Vocabulary(spelled))


def _has_zeros(tables: AnyTables) -> bool:
    """Whether a back-off is 0, or the probability of a word other than <s>."""
    backoffs = map(tables.backoffs_of, chunks(slice(0, tables.trie.row_count)))
    words = tables.logprobs_of(tables.trie.level(1))
    return bool(np.isinf(words).sum() > 1) or any(np.isinf(part).any() for part in backoffs)


def _text(sentence: object) -> str:
    if isinstance(sentence, bytes):
        return sentence.decode(errors="surrogateescape")
    if not isinstance(sentence, str):
        raise TypeError(f"expected str or bytes, not {type(sentence).__name__}")
    return str(sentence)


def _unknown(word: object) -> int:
    if not isinstance(word, str):
        raise TypeError(f"a word is a str, not {type(word).__name__}")
    return UNK


@brief_kernel
def _full_score(
    model: Pinned[tuple[AnyTables, float]], state: int, word: int
) -> tuple[tuple[float, int, bool], int]:
    tables, listed_bos = unpin(model)
    trie = tables.trie
    # Another model's state means nothing here, but must not lead outside the tables.
    row = state if has_row(trie, state) else ROOT
    logprob, entry = follow(tables, row, word)
    if logprob == _IMPOSSIBLE:
        logprob = listed_bos if word == BOS else _NEVER * LN_10
    while word == BOS and row != ROOT:  # `follow` gave -inf, which hid the back-off weights
        logprob += max(backoff_of(tables, row), _NEVER * LN_10)
        row = link_of(trie, row)
    state, length = state_after(trie, entry), 1
    while entry >= level_start(trie, length + 1):
        length += 1
    # As KenLM does, shorten a context that affects no score, so that more states are equal.
    while word <= EOS and state != ROOT and row_start(trie, state) == row_stop(trie, state):
        if backoff_of(tables, state) != 0:
            break
        state = link_of(trie, state)
    prefetch_row(trie, state)
    prefetch_link(trie, state)
    prefetch_backoff(tables, state)
    return (logprob / LN_10, length, word == UNK), state
