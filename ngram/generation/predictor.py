"""The questions that a mixture or a cache answers in its own way, as a plain model answers them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.conditions import Conditions
from ngram.generation.derived import Derived
from ngram.generation.predict import likeliest as prediction
from ngram.generation.prompt import Prompt
from ngram.generation.sample.sampling import Source, WalkSource
from ngram.generation.search import blanks, completion
from ngram.generation.search.completion import Completion
from ngram.generation.steps import Style
from ngram.runtime.arrays import Float64s
from ngram.scoring import scores as scoring
from ngram.scoring.explanation import Explanation
from ngram.scoring.scores import Scored
from ngram.scoring.sentence import SentenceScorer
from ngram.store.automaton import follow, next_words, state_after, states_after
from ngram.tokens.vocabulary import UNK, UNSEEN, Vocabulary

Ranking = Callable[[int, str, bool], list[tuple[str, float]]]
"""Given k, a prefix and whether to leave out punctuation, the likeliest tokens after one state."""


class Predictor:
    def __init__(self, derived: Derived) -> None:
        self.derived, self.model = derived, derived.model
        self._sentences = SentenceScorer(self.model)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.model.vocabulary

    @property
    def columns(self) -> Mapping[str, int]:
        return self.model.vocabulary.columns

    @property
    def state_count(self) -> int:
        return len(self.model.tables.backoffs)

    def checked_state(self, state: object) -> int:
        if not isinstance(state, int | np.integer) or not 0 <= int(state) < self.state_count:
            raise NgramError(f"{state!r:.60} is not a state of this model; get one from start()")
        return int(state)

    def rescored(self, scored: Scored) -> Scored:
        """Turn what the word model found into this model's scores."""
        return scored

    def score(self, text: Text, bos: bool, eos: bool) -> tuple[float, int]:
        """One sentence's log-probability, and how many tokens it covers."""
        return self._sentences.score(text, bos, eos)[:2]

    def score_batch(self, sentences: Sequence[Text], **options: bool) -> Scored:
        return self.rescored(scoring.score_batch(self.model, sentences, **options))

    def score_batches(
        self, batches: Iterable[list[Text]], threads: int, **options: bool
    ) -> Iterator[Scored]:
        return scoring.score_batches(self.model, batches, threads, **options)

    def explain(self, text: Text, bos: bool, eos: bool) -> Explanation:
        return scoring.explain(self.model, text, bos, eos)

    def start(self, context: Text, bos: bool = True) -> int:
        return scoring.context_state(self.model, context, bos)

    def states(self, tokens: list[str]) -> Iterable[int]:
        """The state before each token of a sentence, and after the last."""
        entries = scoring.score_batch(self.model, [tokens], eos=False).entries
        states: list[int] = states_after(self.model.tables.trie, entries).tolist()
        return states

    def step(self, state: int, word: str) -> tuple[float, int]:
        return self.advance(
            state, prediction.known_column(self.model.tokenizer, self.columns, word)
        )

    def advance(self, state: int, column: int) -> tuple[float, int]:
        """`step` for a column, or for UNSEEN."""
        logprob, entry = follow(self.model.tables, state, max(column, UNK))
        share = self.model.vocabulary.unseen_share if column == UNSEEN else 0.0
        return logprob + share, state_after(self.model.tables.trie, entry)

    def probs(self, state: int) -> Float64s:
        """What `step` gives each column."""
        probs: Float64s = np.exp(next_words(self.model.tables, state)[0])
        return probs

    def distribution(self, state: int) -> Float64s:
        probs = self.probs(state)
        # The tables are single precision, and rng.choice wants a sum closer to 1 than that gives.
        return probs / total if (total := probs.sum()) else probs

    def ranking(self, state: int) -> Ranking:
        return partial(prediction.predict, self.derived, state)

    def complete(
        self, prompt: Prompt, k: int, lengths: Conditions, smoothed: bool
    ) -> list[Completion]:
        return completion.complete(self.derived, prompt, k, lengths, smoothed)

    def fill(self, text: Text, k: int, choices: Iterable[Text] | None) -> list[Completion]:
        return blanks.fill(self.model, text, k, choices)

    def walks(
        self, prompt: Prompt, style: Style, conditions: Conditions, rng: np.random.Generator
    ) -> WalkSource:
        return Source(self.derived, prompt, style, conditions, rng)
