"""Random sentences that meet the user's conditions.

Plain walks are tried first, and those that break a condition are thrown away. If too few get
through, a backward pass guides the rest. Both give the exact conditional distribution.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from typing import Protocol

import numpy as np

from ngram.errors import NgramError
from ngram.generation.conditions import MAX_TOKENS, Conditions, compile_rules
from ngram.generation.derived import Derived
from ngram.generation.prompt import Prompt
from ngram.generation.sample.backward import GuidedWalker, Unsettled, table_shape
from ngram.generation.sample.forward import Walker, Walks
from ngram.generation.sample.nucleus import NucleusWalker
from ngram.generation.steps import Style
from ngram.runtime.arrays import Int32s, Int64s
from ngram.tokens.detokenizer import may_drop

# Draws in a row that may be too long for max_chars, or copies, before `sample` gives up.
MAX_TRIES = 10_000
_NOT_MET = f"was not met in {MAX_TRIES:,} tries"
# Steps without a finished walk before it gives up, where no backward pass can take over.
_PATIENCE = 20 * MAX_TOKENS
# A backward pass costs about as much as this many plain steps an entry and a state of the rules.
_STEPS_AN_ENTRY = 3
# Words in a round of walks that repay a pass over the vocabulary.
_WORTH_TYPESETTING = 10_000
_LOOPING = "walks go round in loops, so raise the temperature, top_k or top_p"


class WalkSource(Protocol):
    def walks(self, wanted: int) -> Walks: ...


def sample(
    derived: Derived,
    source: WalkSource,
    n: int,
    prompt: Prompt,
    conditions: Conditions,
    max_chars: int | None,
    novel: bool,
) -> list[str]:
    if max_chars is not None and len(prompt.write(prompt.tokens).rstrip()) > max_chars:
        raise NgramError(f"the prompt alone is longer than max_chars of {max_chars}; raise it")
    model = derived.model
    fragile = [phrase[0] for phrase in conditions.contains if may_drop(model.tokenizer, phrase[0])]

    def fault(text: str, words: Int32s) -> str | None:
        if max_chars is not None and len(text) > max_chars:
            return f"max_chars of {max_chars} {_NOT_MET}; raise it, or set max_words too"
        if not all(mark in text for mark in fragile):
            return f"contains {_NOT_MET}, as its mark was always a stray; ask for a word"
        if novel and model.is_copy(prompt.tokens + model.vocabulary.spell(words)):
            return f"novel {_NOT_MET}; train at a lower order or on more text, or use smoothed=True"
        return None

    texts: list[str] = []
    faults: Counter[str] = Counter()
    while len(texts) < n:
        if faults.total() >= MAX_TRIES:
            raise NgramError(faults.most_common(1)[0][0])
        words, offsets, _ = source.walks(max(n - len(texts), faults.total()))
        written = _written(derived, prompt, words, offsets)
        if max_chars is None and not novel and not fragile:
            texts += islice(written, n - len(texts))
            continue
        for text, (start, stop) in zip(written, pairwise(offsets.tolist()), strict=True):
            if message := fault(text, words[start:stop]):
                faults[message] += 1
            elif len(texts) < n:
                texts.append(text)
                faults.clear()
            else:
                break
    return texts


def _written(derived: Derived, prompt: Prompt, words: Int32s, offsets: Int64s) -> Iterable[str]:
    if len(words) >= _WORTH_TYPESETTING and not prompt.tokens:
        return derived.typesetter().texts(words, offsets)
    spelled = derived.model.vocabulary.spell(words)
    spans = pairwise(offsets.tolist())
    return (prompt.write(prompt.tokens + spelled[start:stop]) for start, stop in spans)


class Source:
    """Hands out walks, changing to guided ones when plain ones would take longer."""

    def __init__(
        self,
        derived: Derived,
        prompt: Prompt,
        style: Style,
        conditions: Conditions,
        rng: np.random.Generator,
    ) -> None:
        self._derived, self._prompt, self._style = derived, prompt, style
        self._conditions, self._rng = conditions, rng
        self._spent = self._kept = 0
        tables = derived.model.tables
        rules = compile_rules(conditions, derived.model.vocabulary, prompt.tokens)
        self._walker: Walker | NucleusWalker | GuidedWalker
        self._budget, self._patience = np.inf, _PATIENCE
        if style.smoothed and (style.cuts or not derived.is_steady(style)):
            self._walker = NucleusWalker(tables, style, rules, prompt.state, rng)
            self._patience = MAX_TOKENS
        else:
            self._walker = Walker(tables, derived.running_steps(style), rules, prompt.state, rng)
            if table_shape(tables.trie, rules):
                self._budget = _STEPS_AN_ENTRY * len(tables.trie.words) * len(rules.accepts)

    def walks(self, wanted: int) -> Walks:
        fruitless = 0
        while fruitless < self._patience:
            walks = self._walker.walks(wanted)
            kept = len(walks.offsets) - 1
            self._kept += kept
            self._spent += walks.spent - len(walks.words) - kept  # on rejected walks
            if self._spent / (self._kept + 1) * (wanted - kept) > self._budget:
                self._budget = np.inf
                with suppress(Unsettled):
                    self._walker = self._guided()
            if kept:
                return walks
            fruitless += walks.spent
        raise self._gave_up()

    def _guided(self) -> GuidedWalker:
        walker = self._backward_pass(self._conditions)
        if walker.can_succeed:
            return walker
        del walker
        # Let go of each condition that the conflict does not need, to name only those at fault.
        conflict = self._conditions
        for name in conflict.given():
            without = replace(conflict, **{name: getattr(Conditions(), name)})
            with suppress(Unsettled):
                if not self._backward_pass(without).can_succeed:
                    conflict = without
        names = conflict.given()
        if not names:
            raise self._cannot_end()
        where = " after this prompt" if self._prompt.tokens else ""
        wider = "drop top_k and top_p" if self._style.cuts else "use smoothed=True"
        remedy = "loosen it" if len(names) == 1 else "loosen one of them"
        raise NgramError(
            f"no sentence of this model meets {' together with '.join(names)}{where}; {remedy}"
            + ("" if self._style.smoothed else f", or {wider}")
        )

    def _backward_pass(self, conditions: Conditions) -> GuidedWalker:
        model, prompt, style = self._derived.model, self._prompt, self._style
        rules = compile_rules(conditions, model.vocabulary, prompt.tokens)
        steps = self._derived.steps(style)
        return GuidedWalker(
            model.tables.trie, steps, rules, prompt.state, style.smoothed, self._rng
        )

    def _gave_up(self) -> NgramError:
        names = " together with ".join(self._conditions.given())
        if not names:
            return self._cannot_end()
        if isinstance(self._walker, NucleusWalker) and not self._style.cuts:
            remedy = "these back-offs only let it be tried for; raise temperature, or drop smoothed"
        elif isinstance(self._walker, NucleusWalker):
            remedy = "with both smoothed and top_k or top_p it can only be tried for, so drop one"
        elif self._style.cuts or self._style.temperature < 1:
            remedy = f"{_LOOPING}, or give max_words"
        else:
            remedy = "solving it exactly would pass a limit, so loosen it or give a low max_words"
        return NgramError(f"no sample met {names} in {self._patience:,} steps; {remedy}")

    def _cannot_end(self) -> NgramError:
        if self._style.cuts or self._style.temperature < 1:
            remedy = _LOOPING
        else:
            remedy = f"change the prompt, or set smoothed={not self._style.smoothed}"
        return NgramError(f"the sample cannot reach the end of a sentence; {remedy}")
