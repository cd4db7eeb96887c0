"""A model's methods that write text."""

from collections.abc import Iterable

from ngram.api.engine import Engine
from ngram.corpus.text import Text
from ngram.errors import NgramError, option, whole_number
from ngram.generation.conditions import choose_conditions
from ngram.generation.predict import suggestions
from ngram.generation.prompt import Prompt
from ngram.generation.search import blanks
from ngram.generation.search.completion import Completion
from ngram.generation.search.exact import exact_completions, rescored_completions
from ngram.generation.search.rescoring import rescored_fillings


class WritingMethods(Engine):
    def predict(
        self, context: Text = "", k: int = 5, *, prefix: str = "", bos: bool = True
    ) -> list[tuple[str, float]]:
        """The k likeliest next tokens and their probabilities; `prefix` ignores letter case.

        >>> [(word, round(p, 2)) for word, p in model.predict("The keeper", k=2)]
        [('looked', 0.14), ('was', 0.1)]
        """
        if not isinstance(prefix, str | None):
            raise NgramError(f"{option('prefix')} must be a string, not {prefix!r:.60}")
        k, predictor = whole_number("k", k, 1), self._predictor
        best = predictor.ranking(predictor.start(context, bos))(k, prefix, False)
        return [(predictor.word(column), prob) for column, prob in best]

    def suggest(self, text: str, k: int = 3) -> list[str]:
        """The k likeliest words for raw text as it is being typed, half a word included.

        >>> model.suggest("It rained. The keeper w")
        ['was', 'walked', 'watched']
        """
        return suggestions.suggest(self._predictor, text, whole_number("k", k, 1))

    def complete(
        self,
        prompt: Text = "",
        k: int = 3,
        *,
        min_words: int | None = None,
        max_words: int | None = None,
        smoothed: bool = False,
        bos: bool = True,
    ) -> list[Completion]:
        """Exactly the k likeliest sentences that begin with `prompt`, best first.

        Each step is one that the corpus took, unless `smoothed`. Lengths count tokens, the
        prompt's included. An ensemble's smoothed search is not exact: see docs/guide/ensemble.md.
        """
        lengths = choose_conditions(
            self._contents.tokenizer, min_words=min_words, max_words=max_words
        )
        start, k = Prompt(self._words, prompt, bos), whole_number("k", k, 1)
        if smoothed and self._has_classes:
            return rescored_completions(self._words, self._trained, start, k, lengths)
        return exact_completions(self._words, start, k, lengths, bool(smoothed))

    def fill(
        self, text: Text, k: int = 3, *, choices: Iterable[str] | None = None
    ) -> list[Completion]:
        """The k best-scoring ways to fill each ___ with a token, or with one of `choices`.

        >>> model.fill("The grey ___ sat down.", k=1, choices=["cap", "cat", "cot"])[0].text
        'The grey cat sat down.'
        """
        k = whole_number("k", k, 1)
        if self._is_plain:
            return blanks.fill(self._words, text, k, choices)
        return rescored_fillings(self._words, self._predictor, text, k, choices)
