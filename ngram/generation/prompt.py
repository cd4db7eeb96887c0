"""The start of a sentence as the user gave it, and what is returned when it has been finished."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

from ngram.corpus.sentences import last_sentence
from ngram.corpus.text import Text
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import Conditions
from ngram.generation.predict.roles import ANY_ROLE, MARK, PIECE, SPACE, WORD, Roles
from ngram.generation.predict.stand_ins import from_opening_quote, with_stand_ins
from ngram.generation.predictor import Predictor
from ngram.tokens.detokenizer import balanced, detokenize
from ngram.tokens.kinds import Written
from ngram.tokens.vocabulary import without_markers
from ngram.tokens.writing.writer import KEEP

# Chinese and Japanese put no space between sentences.
_WIDE_ENDS = tuple("。！？」』")
_DOUBLE_QUOTES = frozenset('"“”')
# Characters before the last sentence in which a quote that is still open is looked for.
_RECENT = 2_000


@dataclass(frozen=True)
class Completion:
    """A whole sentence, and the natural log-probability of what was added to it.

    From `fill`, `logprob` is the score of the whole sentence.
    """

    text: str
    tokens: list[str]
    logprob: float
    added: str = ""
    """What follows the prompt in `text`. From `fill`, the words that were put in."""
    affinity: float = 0.0
    """From `fill` on an ensemble: how well those words go with the rest of the sentence. Fillings
    are ranked by `logprob + affinity`."""

    def __str__(self) -> str:
        return self.text


class Prompt:
    """Unless it is `raw`, text that has finished sentences goes on with the one after them."""

    def __init__(
        self, model: BackoffPredictor, text: Text, bos: bool = True, raw: bool = True
    ) -> None:
        self._tokenizer = tokenizer = model.contents.tokenizer
        given, self.before = text, ""
        """The finished sentences, and the space after them."""
        if not raw and isinstance(text, str) and text:
            sentence = last_sentence(text, tokenizer.newlines)
            self.before, text = text[: len(text) - len(sentence)], sentence
            if not sentence:
                self.before += sentence_gap(self.before)
        tokens = [] if isinstance(text, str) and not text else tokenizer.prompt_tokens(text)
        self.bos, self.tokens = bos or bool(self.before), without_markers(tokens)
        self.context = self.tokens
        """The tokens that lead to `state`."""
        self.state = model.start(self.tokens or "", self.bos)
        self._typed = text if isinstance(text, str) and tokens == self.tokens else None
        self._given = given if self._typed is not None and isinstance(given, str) else None

    @cached_property
    def text(self) -> str:
        """All of the prompt as it was typed, or as its tokens are written."""
        return self.write(self.tokens) if self._given is None else self._given

    @property
    def recent(self) -> str:
        """The end of the paragraph that is before the last sentence."""
        return self.before[-_RECENT:].rpartition("\n")[2]

    def known_context(self, predictor: Predictor) -> list[str]:
        """The tokens of the most alike text that the model knows."""
        tokens = from_opening_quote(predictor, self.tokens, self.text)
        return with_stand_ins(predictor, tokens, self.bos)

    def with_known_context(self, model: BackoffPredictor) -> "Prompt":
        """The same text, to be followed as its `known_context` would be."""
        other = copy(self)
        other.context = self.known_context(model)
        other.state = model.start(other.context, self.bos)
        return other

    def without_other_quotes(self, model: BackoffPredictor, conditions: Conditions) -> Conditions:
        """Also avoid the model's double quotes, if they cannot pair with those that were typed."""
        typed = _DOUBLE_QUOTES.intersection(self.tokens)
        if all(quote in model.vocabulary for quote in typed):
            return conditions
        others = (self._tokenizer.spellings((quote,)) for quote in _DOUBLE_QUOTES - typed)
        return replace(conditions, avoid=conditions.avoid.union(*others))

    def next_roles(self, roles: Roles, partial: bool | None) -> frozenset[int]:
        """Those that the next token may have. Only a character model goes on inside a word."""
        if not self.tokens:
            return ANY_ROLE
        is_in_word = roles[self.tokens[-1]] <= PIECE
        if self._tokenizer.is_characters:
            if partial is None or not is_in_word:
                return ANY_ROLE
            return frozenset([PIECE]) if partial else ANY_ROLE - {PIECE}
        if self.text.endswith((" ", "\t")) and not self._tokenizer.kind.is_verbatim:
            return frozenset([WORD, SPACE, MARK])  # other punctuation would have come before it
        return ANY_ROLE - {PIECE} if is_in_word else ANY_ROLE

    def added_in(self, written: str) -> str:
        """What a text from `write` adds to the prompt. A typed space stays, even before a comma."""
        start = self.text if written.startswith(self.text) else self.text.rstrip()
        if start == self.text or not written.startswith(start):
            return written.removeprefix(start)
        return written.removeprefix(start).lstrip(" ")

    def write(self, tokens: list[str]) -> str:
        """The text of a sentence that begins with the prompt's tokens, less any stray marks."""
        return self.before + detokenize(self._tokenizer, tokens, len(self.tokens), self._typed)

    def write_as_it_is(self, tokens: list[str]) -> str:
        """The same with no mark left out or added, for a sentence that is not over."""
        written = self._tokenizer.kind.write(tokens, len(self.tokens), self._typed, KEEP)
        return self.before + written.text

    def write_balanced(self, tokens: list[str]) -> Written:
        """The same with every mark given a partner, also one that an earlier sentence opened."""
        tokenizer, recent = self._tokenizer, self.recent
        earlier = tokenizer.tokens(recent) if recent and self._typed is not None else []
        if earlier and balanced(tokenizer, [*earlier, "x"], len(earlier), recent).added:
            given, typed = len(earlier) + len(self.tokens), f"{recent}{self._typed}"
            written = balanced(tokenizer, earlier + tokens, given, typed)
            return written._replace(text=self.before.removesuffix(recent) + written.text)
        written = balanced(tokenizer, tokens, len(self.tokens), self._typed)
        return written._replace(text=self.before + written.text)


def sentence_gap(before: str) -> str:
    """What goes between a finished sentence and the next."""
    return "" if not before or before[-1].isspace() or before.endswith(_WIDE_ENDS) else " "
