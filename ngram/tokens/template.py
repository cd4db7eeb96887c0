"""A sentence with blanks, for `fill`.

In: a text or tokens in which each ___ is a blank, and perhaps some choices for the blanks.
Out: the tokens around the blanks, the ways to fill each, and the text once they are filled.
"""

from collections.abc import Callable, Iterable

import regex

from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import MARKERS, Vocabulary, without_markers
from ngram.tokens.words import LETTER

_BLANK = regex.compile(r"()_{3,}()")
# Letters that touch a blank, as in "un___" and "___'s", belong to the word that fills it.
_BLANK_IN_WORD = regex.compile(
    rf"((?:(?<!{LETTER}){LETTER}++)?)_{{3,}}((?:['’]?{LETTER}++)?)", regex.VERSION1
)


class Template:
    """A sentence in which each ___ is a blank, and the ways to fill those."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        vocabulary: Vocabulary,
        text: Text,
        choices: Iterable[Text] | None,
    ) -> None:
        self._tokenizer, self._vocabulary = tokenizer, vocabulary
        if isinstance(text, str):
            parts = (_BLANK_IN_WORD if tokenizer.kind.splits_at_spaces else _BLANK).split(text)
            self._typed, affixes = parts[::3], list(zip(parts[1::3], parts[2::3], strict=True))
            inner = (tokenizer.tokens_inside(part, space="") for part in self._typed[1:])
            segments = [tokenizer.prompt_tokens(self._typed[0]), *inner]
        else:
            segments = _between_blanks(tokenizer, text)
            self._typed, affixes = [], [("", "")] * (len(segments) - 1)
        if not affixes:
            raise NgramError("there is no blank to fill; write ___ for each missing word")
        # A blank stands in so that only the markers at the sentence's own ends are taken off.
        segments[0] = without_markers([*segments[0], "___"])[:-1]
        segments[-1] = without_markers(["___", *segments[-1]])[1:]
        self.segments = segments
        """The tokens before, between and after the blanks."""
        listed = None if choices is None else _checked(choices)
        self.options = [
            self._subword_options(listed, blank)
            if tokenizer.is_subword and self._typed
            else self._options(listed, *pair)
            for blank, pair in enumerate(affixes)
        ]
        """For each blank, the tokens of each way to fill it; None for any one word."""

    def filled(self, chosen: list[int]) -> tuple[str, list[str], str, tuple[tuple[int, int], ...]]:
        """Given each blank's option or column: the text, its tokens, the words put in, and where
        in the text each filling starts and ends."""
        tokens, slices = list(self.segments[0]), []
        for choice, options, after in zip(chosen, self.options, self.segments[1:], strict=True):
            words = options[choice] if options else [self._vocabulary[choice]]
            slices.append(slice(len(tokens), len(tokens) + len(words)))
            tokens += words + after
        write_into, join, typed = self._tokenizer.kind.write_into, self._tokenizer.join, self._typed
        text = write_into(typed, tokens, slices) if typed else join(tokens)
        # Spaces change with what follows them, so fillings are found by the other characters.
        places = [i for i, character in enumerate(text) if not character.isspace()]
        fillings, spans = [], []
        for count, own in enumerate(slices, 1):
            if typed:
                so_far = write_into([*typed[:count], ""], tokens, slices[:count])
            else:
                so_far = join(tokens[: own.stop])
            fillings.append(write_into(["", ""], tokens, [own]).strip())
            stop, size = (len("".join(each.split())) for each in (so_far, fillings[-1]))
            found = places[stop - size : stop]
            spans.append((found[0], found[-1] + 1) if found else (len(so_far), len(so_far)))
        return text, tokens, " ".join(fillings), tuple(spans)

    def _options(self, choices: list[str] | None, start: str, end: str) -> list[list[str]] | None:
        if choices is not None:
            return _distinct(
                self._tokenizer.phrase_tokens(start + choice + end) for choice in choices
            )
        if not start and not end:
            return None
        start, end = self._tokenizer.normalise(f"{start}x\0x{end}").split("x\0x")
        pattern = regex.compile(f"{regex.escape(start)}.+{regex.escape(end)}")
        if words := list(filter(pattern.fullmatch, self._vocabulary[len(MARKERS) :])):
            return [[word] for word in words]
        raise NgramError(f"no known word fits {start}___{end}; put spaces around the blank")

    def _subword_options(self, choices: list[str] | None, blank: int) -> list[list[str]]:
        """Whole words only. Their subwords depend on the character before the blank."""
        tokenizer, before = self._tokenizer, self._typed[blank]
        if blank == 0 and not before.strip():
            spell: Callable[[str], list[str]] = tokenizer.tokens
        elif before[-1:].isspace():
            spell = tokenizer.tokens_inside
        else:
            mark = len(tokenizer.tokens(before[-1:]))
            spell = lambda word: tokenizer.tokens(before[-1:] + word)[mark:]  # noqa: E731
        if choices is not None:
            return _distinct(map(spell, choices))
        tokens = self._vocabulary[len(MARKERS) :]
        words = (tokenizer.subwords.surface(token).strip() for token in tokens)
        options = [
            [t] for t, w in zip(tokens, words, strict=True) if w.isalnum() and spell(w) == [t]
        ]
        if not options:
            raise NgramError("no word is a single token of this model; give choices")
        return options


def _distinct(options: Iterable[list[str]]) -> list[list[str]]:
    distinct = dict.fromkeys(map(tuple, options))
    if () in distinct:
        raise NgramError("one of the choices has no words in it; leave it out")
    return list(map(list, distinct))


def _between_blanks(tokenizer: Tokenizer, tokens: Text) -> list[list[str]]:
    segments: list[list[str]] = [[]]
    for token in Tokenizer("whitespace").tokens(tokens):
        if _BLANK.fullmatch(token):
            segments.append([])
        else:
            segments[-1] += tokenizer.tokens([token])
    return segments


def _checked(choices: object) -> list[str]:
    listed = [] if isinstance(choices, str) or not isinstance(choices, Iterable) else list(choices)
    if not listed or not all(isinstance(choice, str) for choice in listed):
        raise NgramError(f"choices must be a list of one or more words, not {choices!r:.60}")
    return listed
