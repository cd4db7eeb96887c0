"""Queries on a model that is no back-off table, built on its scores and its distribution.

Searches ask the word model for many more results than are wanted, and rank those again.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.predict.likeliest import likeliest
from ngram.generation.predictor import Predictor, Ranking
from ngram.generation.search.completion import Completion
from ngram.scoring.explanation import Explanation
from ngram.tokens.template import Template

# How many fillings are ranked again. Each further open blank multiplies the search by this.
_FILLINGS, _FILLINGS_OF_SEVERAL = 2_000, 40


class Rescorer(Predictor):
    def explain(self, text: Text, bos: bool, eos: bool) -> Explanation:
        tokens = self.model.tokenizer.tokens(text)
        scored = self.score_batch([tokens], bos=bos, eos=eos)
        changes = scored.logprobs[1:].tolist(), scored.is_unknown[1:].tolist()
        return Explanation(
            token._replace(logprob=logprob, unknown=unknown)
            for token, logprob, unknown in zip(
                super().explain(tokens, bos, eos), *changes, strict=True
            )
        )

    def score(self, text: Text, bos: bool, eos: bool) -> tuple[float, int]:
        scored = self.score_batch([text], bos=bos, eos=eos)
        return scored.totals().item(), scored.tokens.item()

    def ranking(self, state: int) -> Ranking:
        return partial(likeliest, self.model.tokenizer, self.vocabulary, self.probs(state))

    def fill(self, text: Text, k: int, choices: Iterable[Text] | None) -> list[Completion]:
        # Both may be generators, and are read more than once.
        text, choices = _reusable(text), _reusable(choices)
        options = Template(self.model.tokenizer, self.model.vocabulary, text, choices).options
        width = _FILLINGS if options.count(None) < 2 else _FILLINGS_OF_SEVERAL
        found = None
        with suppress(NgramError):  # too wide a search, where one for k alone may still fit
            found = super().fill(text, k + width, choices)
        found = found or super().fill(text, k, choices)
        scores = (
            self.score_batch([each.tokens for each in found]).totals().tolist() if found else []
        )
        return best_first(found, scores, k)


def best_first(found: list[Completion], scores: list[float], k: int) -> list[Completion]:
    ranked = sorted(zip(found, scores, strict=True), key=lambda pair: -pair[1])[:k]
    return [replace(each, logprob=score) for each, score in ranked if score > -math.inf]


def _reusable(items: Any) -> Any:
    return list(items) if isinstance(items, Iterator) else items
