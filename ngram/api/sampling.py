"""A model's methods that write random text."""

from collections.abc import Iterable
from functools import cached_property

from ngram.api.writing import WritingMethods
from ngram.corpus.sentences import split_document
from ngram.corpus.text import Text
from ngram.errors import NgramError, option, whole_number
from ngram.generation.choosing import TextConditions
from ngram.generation.conditions import choose_conditions
from ngram.generation.copies import SourceFinder
from ngram.generation.prompt import Prompt
from ngram.generation.sample import Sampler, Style
from ngram.generation.steps import choose_decoding
from ngram.generation.walks import SampleRequest
from ngram.runtime.memory import available_memory
from ngram.runtime.seeds import Randomness, Seed

# The least that a string and its place in a list take.
_BYTES_A_SENTENCE = 64
_SURELY_FITS = 1_000_000


class SamplingMethods(WritingMethods):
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
        about: Text | None = None,
        sentences: int = 1,
        order: int | None = None,
        unique: bool = False,
        novel: bool | None = None,
        raw: bool = False,
    ) -> list[str]:
        """Write n random sentences that meet every condition.

        Each is a whole sentence of a length that can be posted, and is neither a copy nor a
        near-copy of the training text, wherever the model has such a sentence.

        >>> [text] = model.sample(1, "The baker", contains="lamp")
        >>> text.startswith("The baker") and "lamp" in text and not model.is_copy(text)
        True

        Args:
            prompt: How each begins. After a finished sentence, the next one is written.
            seed: A number, for the same text each time, or a generator to draw from.
            temperature: Below 1 favours likely steps, above 1 evens them out; 0 takes the best.
            top_k: Each step is among the k likeliest.
            top_p: Each step is among the fewest that hold this share of the probability.
            smoothed: Draw from the smoothed model, not just the steps that the corpus took.
            contains: A word, or up to four, that must all appear.
            ends_with: The last words, closing punctuation aside.
            avoid: Words or phrases that must not appear, in any letter case; "darn*" is any
                word that begins so.
            min_words: The fewest tokens, the prompt's included.
            max_words: The most. A sentence is never cut short to fit.
            max_chars: The longest text.
            about: A message to reply to. Sentences that have its rarer words are preferred.
            sentences: How many make up each text. Each is about those before it.
            order: Draw as a model of this lower order would.
            unique: Repeat no sentence.
            novel: If True, raise an error rather than copy. If False, allow copies.
            raw: Take the chain's draws as they come, whatever they look like.
        """
        words = self._words
        conditions = choose_conditions(
            words.contents.tokenizer,
            self._blocklists,
            contains=contains,
            ends_with=ends_with,
            avoid=avoid,
            min_words=min_words,
            max_words=max_words,
        )
        n, size = whole_number("n", n, 0), whole_number("sentences", sentences, 1)
        if n * size > _SURELY_FITS:
            _check_memory(n * size)
        if order is not None:
            order = whole_number("order", order, 1, words.contents.tables.trie.order)
        if max_chars is not None:
            max_chars = whole_number("max_chars", max_chars, 1)
        decoding = choose_decoding(smoothed, temperature, top_k, top_p)
        is_bare = bos and isinstance(prompt, str) and not prompt
        start = self._sampler.no_prompt if is_bare else Prompt(words, prompt, bos, raw)
        request = SampleRequest(start, decoding, conditions, Randomness(seed))
        novel = None if novel is None and not raw else bool(novel)
        text_conditions = TextConditions(max_chars, novel, bool(unique), set())
        style = Style(
            order, bool(raw), [] if about is None else words.contents.tokenizer.tokens(about)
        )
        if style.about and words.contents.tokenizer.is_characters:
            raise NgramError(
                f"{option('about')} looks for words, and this model's tokens are characters; "
                f"use {option('contains')}, or train a model of words"
            )
        if raw and style.about:
            raise NgramError(
                f"{option('raw', True)} takes the draws as they come, whatever they are "
                f"{option('about')}; drop one of the two"
            )
        if size == 1:
            return self._sampler.sentences(n, request, text_conditions, style)
        return self._sampler.paragraphs(n, size, request, text_conditions, style)

    def sources(self, text: Text) -> list[str]:
        """The kept sentences that a text is made of, in its own order. A join has two.

        >>> text = "The keeper lived in the lighthouse at the bottom of the steps."
        >>> print(*model.sources(text), sep="\\n")
        The keeper lived in the lighthouse at the top of the hill.
        The old captain lived in a blue boat at the bottom of the steps.
        """
        tokenizer, finder = self._contents.tokenizer, self._source_finder
        parts = split_document(text, tokenizer.typed_split) if isinstance(text, str) else [text]
        numbers = (number for part in parts for number in finder.numbers(tokenizer.tokens(part)))
        found, blocklist = map(finder.text, dict.fromkeys(numbers)), self._blocklists.avoiding()
        return [sentence for sentence in found if not blocklist or blocklist.allows(sentence)]

    @cached_property
    def _source_finder(self) -> SourceFinder:
        return SourceFinder(self._contents)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self._words, self._trained.reranker)


def _check_memory(sentences: int) -> None:
    if sentences * _BYTES_A_SENTENCE > available_memory():
        raise NgramError(
            f"{sentences:,} sentences would not fit in memory; lower {option('n')} or "
            f"{option('sentences')}, and draw more in a loop"
        )
