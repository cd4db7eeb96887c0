"""The start of a sentence as the user gave it, and what is returned when it has been finished.

After an unknown word a model has no context at all, and would go on with "the" or a comma. After
a known word of the same kind it goes on much as it should, so one is used as a *stand-in*.
"""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

from ngram.corpus.sentences import last_sentence
from ngram.corpus.text import Text
from ngram.generation.conditions import Conditions
from ngram.generation.endings import ANY_ROLE, MARK, PIECE, SPACE, WORD, Roles
from ngram.generation.likeliest import columns_starting, loose
from ngram.generation.predictor import Predictor
from ngram.tokens.vocabulary import EOS, without_markers
from ngram.tokens.writing.writer import COMPLETE, DROP, Written

# Chinese and Japanese put no space between sentences.
_WIDE_ENDS = tuple("。！？」』")
_DOUBLE_QUOTES = frozenset('"“”')
# Characters before the last sentence in which a quote that is still open is looked for.
_RECENT = 2_000

# How many of the likeliest words in its place are compared with an unknown one.
_CANDIDATES = 300
# The commonest words are mostly function words, so they are never stand-ins.
_GRAMMAR_SHARE, _MOST_GRAMMAR = 20, 150
# Letters at the end of a word that tell its kind, as -ing and -ly do.
_SUFFIXES = 2, 3
_OTHER_CLOSING_QUOTE = {'"': "”", "”": '"'}
_OPENS_SPEECH = re.compile(r"[,:]\s[\"'“‘]").fullmatch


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
    spans: tuple[tuple[int, int], ...] = field(default=(), repr=False, compare=False)
    """From `fill`: for each blank, the start and end of its filling in `text`."""

    def __str__(self) -> str:
        return self.text


class Prompt:
    """Unless it is `raw`, only the last sentence of the text is the context."""

    def __init__(self, model: Predictor, text: Text, bos: bool = True, raw: bool = True) -> None:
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
        """The tokens `respelled`, with stand-ins for unknown words, and no unknown symbols."""
        contents, columns = predictor.contents, predictor.columns
        context = from_opening_quote(predictor, self.tokens, self.text)
        tokens = respelled(predictor, context, self.bos)
        if contents.vocabulary.folded or not contents.tokenizer.has_word_tokens:
            return tokens  # the model has learned what follows <unk>, or has no words to guess
        if len(tokens) > 1 and tokens[-1] not in predictor.vocabulary:
            tokens[-1] = _OTHER_CLOSING_QUOTE.get(tokens[-1], tokens[-1])
        tokens = [token for token in tokens if columns[token] > EOS or any(map(str.isalnum, token))]
        for i in _last_places(predictor, tokens):
            if columns[tokens[i]] <= EOS:
                tokens[i] = _stand_in(predictor, predictor.start(tokens[:i], self.bos), tokens[i])
        return tokens

    def without_other_quotes(self, model: Predictor, conditions: Conditions) -> Conditions:
        """Also avoid the model's double quotes, if they cannot pair with those that were typed."""
        typed = _DOUBLE_QUOTES.intersection(self.tokens)
        if all(quote in model.vocabulary for quote in typed):
            return conditions
        others = (self._tokenizer.spellings((quote,)) for quote in _DOUBLE_QUOTES - typed)
        return replace(conditions, avoid=conditions.avoid.union(*others))

    def next_roles(self, roles: Roles, partial: bool | None) -> frozenset[int]:
        """The roles that the next token may have. Only a character model goes on inside a word."""
        if not self.tokens:
            return ANY_ROLE if self.bos else frozenset([WORD, PIECE, MARK])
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

    def write(self, tokens: list[str], strays: int = DROP) -> str:
        """The text of tokens that begin with the prompt's. Unpaired marks are dropped or kept."""
        written = self._tokenizer.kind.write(tokens, len(self.tokens), self._typed, strays)
        return self.before + written.text

    def write_balanced(self, tokens: list[str]) -> Written:
        """The same with every mark given a partner, also one that an earlier sentence opened."""
        write, typed, recent = self._tokenizer.kind.write, self._typed, self.recent
        earlier = self._tokenizer.tokens(recent) if recent and typed is not None else []
        if earlier and write([*earlier, "x"], len(earlier), recent, COMPLETE).added:
            typed = f"{recent}{typed}"
        else:
            earlier, recent = [], ""
        text, added, guessed = write(earlier + tokens, len(earlier + self.tokens), typed, COMPLETE)
        return Written(self.before.removesuffix(recent) + text, added, guessed)


def sentence_gap(before: str) -> str:
    """What goes between a finished sentence and the next."""
    return "" if not before or before[-1].isspace() or before.endswith(_WIDE_ENDS) else " "


def from_opening_quote(predictor: Predictor, tokens: list[str], text: str) -> list[str]:
    """The context for `text`, which is only its last quote if that opens a speech.

    A model has one token for both ends of a speech, and after a comma expects the closing one.
    """
    if not (predictor.contents.tokenizer.has_word_tokens and _OPENS_SPEECH(text[-3:])):
        return tokens
    return [quote for quote in tokens[-1:] if quote in predictor.vocabulary]


def respelled(predictor: Predictor, tokens: list[str], bos: bool) -> list[str]:
    """The context, with unknown words changed to a case or accents that the model knows."""
    contents, columns = predictor.contents, predictor.columns
    if not contents.tokenizer.has_word_tokens:
        return tokens
    tokens = tokens.copy()
    for i in _last_places(predictor, tokens):
        word = tokens[i]
        if columns[word] <= EOS and any(map(str.isalpha, word)):
            stem = word.removesuffix(".")  # books differ on "Mr." and "Mr"
            alike = map(predictor.word, columns_starting(contents, stem, True)[:_CANDIDATES])
            tokens[i] = next((each for each in alike if loose(each) == loose(stem)), word)
    if bos and 0 in _last_places(predictor, tokens):
        # People often begin without a capital.
        start, forms = predictor.start(""), (tokens[0], tokens[0][:1].title() + tokens[0][1:])
        known = [form for form in dict.fromkeys(forms) if columns[form] > EOS]
        if len(known) > 1:
            tokens[0] = max(known, key=lambda form: predictor.advance(start, columns[form])[0])
    return tokens


def _last_places(predictor: Predictor, tokens: list[str]) -> range:
    return range(max(len(tokens) - predictor.contents.tables.trie.order + 1, 0), len(tokens))


def _stand_in(predictor: Predictor, state: int, unknown: str) -> str:
    """The likeliest word of the same shape and the most alike ending, or else the word itself."""
    grammar = min(len(predictor.contents.vocabulary) // _GRAMMAR_SHARE, _MOST_GRAMMAR)
    shape, best, most_shared = _shape(unknown), unknown, -1
    for column, _ in predictor.ranking(state)(_CANDIDATES, "", True):
        word = predictor.word(column)
        if _shape(word) != shape:
            continue
        if word[0].isupper():
            # A name is never seen in lower case. "Mr." and "I'm" are not either.
            is_name = word.replace("'s", "").isalpha() and word.lower() not in predictor.vocabulary
            if is_name and len(word) > 3:
                return word
        elif column > grammar and word.endswith("s") == unknown.endswith("s"):
            shared = sum(word.endswith(unknown[-size:]) for size in _SUFFIXES)
            if shared > most_shared:
                best, most_shared = word, shared
    return best


def _shape(word: str) -> tuple[bool, bool, bool]:
    return word[0].isupper(), word[0].isdigit(), word.endswith(("'s", "’s"))
