"""A model's methods that write random text."""

from collections.abc import Iterable

from ngram.api.engine import Engine
from ngram.corpus.text import Text
from ngram.errors import whole_number
from ngram.generation.conditions import choose_conditions
from ngram.generation.prompt import Prompt
from ngram.generation.sample import sampling
from ngram.generation.sample.sources import BackoffSource, EnsembleSource, Request, WalkSource
from ngram.generation.steps import choose_decoding
from ngram.runtime.seeds import Randomness, Seed


class SamplingMethods(Engine):
    def sample(
        self,
        n: int = 1,
        prompt: Text = "",
        *,
        seed: Seed = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        smoothed: bool = False,
        bos: bool = True,
        contains: str | Iterable[str] | None = None,
        ends_with: Text | None = None,
        avoid: str | Iterable[str] | None = None,
        min_words: int | None = None,
        max_words: int | None = None,
        max_chars: int | None = None,
        novel: bool = False,
    ) -> list[str]:
        """Draw n whole sentences from among those that meet every condition.

        Args:
            seed: A number, for the same text each time, or a generator to draw from.
            temperature: Below 1 favours likely steps, above 1 evens them out; 0 takes the best.
            top_k: Each step is among the k likeliest.
            top_p: Each step is among the fewest that hold this share of the probability.
            smoothed: Draw from the smoothed model, not just the steps that the corpus took.
            contains: A word, or up to four, that must all appear.
            ends_with: The last words, closing punctuation aside.
            avoid: Words that must not appear.
            min_words: The fewest tokens, the prompt's included.
            max_words: The most. A sentence is never cut short to fit.
            max_chars: The longest text.
            novel: Never return a sentence of the training text.
        """
        conditions = choose_conditions(
            self._contents.tokenizer,
            contains=contains,
            ends_with=ends_with,
            avoid=avoid,
            min_words=min_words,
            max_words=max_words,
        )
        n, words = whole_number("n", n, 0), self._words
        decoding = choose_decoding(smoothed, temperature, top_k, top_p)
        request = Request(Prompt(words, prompt, bos), decoding, conditions, Randomness(seed))
        max_chars = None if max_chars is None else whole_number("max_chars", max_chars, 1)
        source: WalkSource
        if smoothed and self._has_classes:
            source = EnsembleSource(words, self._trained, request)
        else:
            source = BackoffSource(words, request)
        return sampling.sample(words, source, request, n, max_chars, novel)
