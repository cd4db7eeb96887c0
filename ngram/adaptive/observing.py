"""Showing text to a view without its secrets, and making it forget a word.

In: text, in whatever form and in however many parts it comes. Out: a view that has learned it.
`Observer` cuts the text into sentences. What looks like a secret is learned as <unk> the first
time, so no call can offer it and no file has it. Forgetting subtracts a word's counts.
"""

from collections.abc import Iterable, Iterator
from functools import cache, reduce
from typing import Any

import numpy as np
import regex
import xxhash

from ngram.adaptive.adapting import Adapting, ViewMemory
from ngram.adaptive.blending import BY_CLASS, SHIFT, RecentCounts, renumbered
from ngram.corpus.blocks import checked_sentences
from ngram.corpus.reading import Corpus
from ngram.corpus.sentences import SPLITTERS, is_finished
from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.likeliest import word_key
from ngram.generation.predictor import Predictor
from ngram.runtime.arrays import Flags, Float64s, Int64s
from ngram.tokens.ids import batches
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, MARKERS, UNK, without_markers
from ngram.tokens.words import LETTER, UNSPACED, WIDE_MARKS, WIDE_STOPS, bare

_IN_WORD = rf"[^\s{UNSPACED}{WIDE_STOPS}{WIDE_MARKS}]"
# What comes before a password of any shape: "password is", "PIN for the door:".
_NAME = r"(?i:pass(?:w(?:or)?d|code|phrase)s?|\b(?:pwd?|pin|secret|code)\b)"
_ANNOUNCEMENT = rf"""
    {_NAME} (?: ['’]s | (?:\s\S{{1,30}}){{0,6}} (?:\s(?i:is|are|was|to):? | \s?[:=\p{{Pd}}]) )? \s+
"""
_SIGNS = rf"""
      \d
    | {LETTER} [@\#$%^&*!?=+~|\\_:] [[!-~]--[-]]{{0,3}} {LETTER}  # a symbol inside it
    | \p{{Ll}}\p{{Lu}} {_IN_WORD}*? \p{{Ll}}\p{{Lu}}              # two capitals inside it
    | (?i:[bcdfghjklmnpqrstvwxz]{{6}})                           # too many consonants to say
    | (?:[A-Za-z][-.]?){{20}}                                    # very long
"""
_SECRET = regex.compile(
    rf"""
    (?<!{_IN_WORD}) (?={_IN_WORD})
    (?: (?<={_ANNOUNCEMENT}) | (?={_IN_WORD}*?(?:{_SIGNS})) ) {_IN_WORD}++
    (?: (?<=\d\)?) \p{{Zs}} (?:-\p{{Zs}}|\()? \d {_IN_WORD}*+ )*+  # more groups of a number
    """,
    regex.VERBOSE | regex.VERSION1,
)
_HINT = regex.compile(f"{_NAME} | {_SIGNS}", regex.VERBOSE | regex.VERSION1)
# Leaves out the quotes, brackets and stops around a secret, which belong to the sentence.
_WITHOUT_MARKS = regex.compile(r"[\P{P}#%&*@](?:.*[\P{P}#%&*@])?")
# So many digits may be a phone or card number, even if the model knows each group of them.
_DIGITS = range(7, 25)


def _without_secrets(view: Adapting, sentences: list[Text], before: str) -> Iterator[Text]:
    """The sentences with <unk> for each secret that is seen for the first time.

    `before` is the end of what has already been observed of the first.
    """
    tokenizer = view.contents.tokenizer
    # Searching a sentence is slow, and few need it. Most words come again, so each is judged once.
    is_hint = cache(_HINT.search)
    for sentence in sentences:
        text = sentence if isinstance(sentence, str) else tokenizer.join(tokenizer.tokens(sentence))
        text = before + text
        yield (any(map(is_hint, text.split())) and _masked(view, text, len(before))) or sentence
        before = ""


def _masked(view: Adapting, text: str, end: int) -> list[str] | None:
    """The tokens that follow text[:end], if there is a new secret among them."""
    tokenizer, sighted, parts = view.contents.tokenizer, view.memory.sighted, []
    for match in _SECRET.finditer(text):
        secret = _WITHOUT_MARKS.search(text, *match.span())
        if not secret or secret.end() <= end:
            continue
        if _is_known(view, secret[0]) or _is_known(view, match[0]):
            continue
        digest = xxhash.xxh3_64_intdigest(secret[0].encode("utf-8", "surrogatepass"))
        if digest not in sighted:
            sighted.add(digest)
            parts.append(text[end : secret.start()].rstrip(" "))
            end = secret.end()
    if not parts:
        return None
    tokens = tokenizer.tokens(parts[0])
    for part in *parts[1:], text[end:]:
        tokens += MARKERS[UNK], *tokenizer.tokens_inside(part, space="")
    return tokens


def _is_known(view: Adapting, text: str) -> bool:
    words = [text] if sum(map(str.isdigit, text)) in _DIGITS else text.split()
    spelled = map(view.contents.tokenizer.phrase_tokens, words)
    return all(len(tokens) == 1 and view.columns[tokens[0]] > EOS for tokens in spelled)


def _without_word(view: Adapting, word: str) -> tuple[ViewMemory, set[str]]:
    """A copy of the view's memory with the word's counts taken out, and the word's tokens."""
    if not isinstance(word, str) or not word.strip():
        raise NgramError(f"forget takes one word, as a string, not {word!r:.60}")
    table, counts = view.memory.recent.as_table()
    kinds, ngrams = table[:, 0], table[:, 1:].copy()
    ngrams[:, :2] -= SHIFT
    ngrams[kinds == BY_CLASS, 1] = UNK  # it held a class, not a word
    seen = {column: view.word(column) for column in np.unique(ngrams[:, 2]).tolist()}
    forgotten = set[str]()
    for spelling in _spellings(view.contents.tokenizer, word.strip(), seen):
        if _subtract(spelling, kinds, ngrams, counts):
            forgotten.update(seen[column] for columns in spelling for column in columns)

    is_left, width = counts[:, 1] > 0, len(view.contents.vocabulary)
    is_kept = np.arange(width + len(view.memory.words)) < width
    is_kept[ngrams[is_left, 2]] = True
    recent = RecentCounts.from_table(table[is_left], counts[is_left])
    memory = ViewMemory(renumbered(recent, is_kept.cumsum() - 1), view.memory.biases.copy())
    learned = [seen[column] for column in seen if column >= width and is_kept[column]]
    memory.add_words(learned, width)
    return memory, forgotten


def _spellings(tokenizer: Tokenizer, word: str, seen: dict[int, str]) -> Iterator[list[list[int]]]:
    """Each run of tokens that the word may have been, as the columns that fit each place."""
    word = regex.sub(r"(?i)(?<=.)['’]s\Z", "", tokenizer.normalise(word))
    keys = {column: _key(token) for column, token in seen.items() if column > EOS}
    if tokenizer.has_word_tokens:  # "Don's" and "Don-like" have the word Don, but "don't" has not
        edge, key = r"[\p{L}\p{M}\p{N}]", regex.escape(_key(word))
        has_word = regex.compile(rf"(?<!{edge}){key}(?!{edge}|'(?!s\b){edge})").search
        yield [[column for column in keys if has_word(keys[column])]]
    # Subwords differ with the letter case, and with what comes before the word.
    forms = word, word.lower(), word.capitalize(), word.upper()
    runs = [tokenizer.tokens_inside(form, space) for form in forms for space in (" ", "")]
    runs += map(tokenizer.tokens, forms)
    for run in dict.fromkeys(tuple(map(_key, tokens)) for tokens in runs):
        yield [[column for column in keys if keys[column] == key] for key in run]


def _key(token: str) -> str:
    return word_key(bare(token)).removesuffix("'s") or token


def _subtract(spelling: list[list[int]], kinds: Int64s, ngrams: Int64s, counts: Float64s) -> bool:
    """Take the word's occurrences from `counts`, in place. Return whether there were any.

    It was seen at most as often as the rarest n-gram inside it. Where that leaves nothing of an
    n-gram, the longer ones that contain it go too.
    """

    def having(part: list[list[int]], start: int) -> Flags:
        fits = [np.isin(ngrams[:, i], columns) for i, columns in enumerate(part, start)]
        return reduce(np.logical_and, fits)

    def count(part: list[list[int]]) -> float:
        return float(counts[having(part, 3 - len(part)) & (kinds == len(part) - 1), 1].sum())

    parts = [spelling[i : i + n] for n in (3, 2, 1) for i in range(len(spelling) - n + 1)]
    if not all(spelling) or not (occurrences := min(map(count, parts), default=0)):
        return False
    for part in parts:
        if (total := count(part)) > occurrences + 1e-6:
            is_own = having(part, 3 - len(part)) & (kinds % BY_CLASS == len(part) - 1)
            counts[is_own] *= 1 - occurrences / total
        else:
            for start in range(4 - len(part)):
                counts[having(part, start)] = 0
    return True


class Observer:
    def __init__(self, view: Adapting, unfinished: int | None) -> None:
        self.view, self._tokenizer = view, view.contents.tokenizer
        self.unfinished = unfinished
        """The state inside a sentence that has been left open."""

    def observe(self, text: Text | Iterable[Text], eos: bool) -> None:
        last: Text | None = None
        begun = [] if self.unfinished is None else self.view.last_words(self.unfinished)
        parts = batches(self._sentences(text), self._tokenizer)
        for batch in self.view.contents.checking_file(parts):
            safe = _without_secrets(
                self.view, batch, " ".join([*begun, ""]) if last is None else ""
            )
            *whole, last = safe if last is None else [last, *safe]
            self._finish(whole)
        self.view.contents.check_file()
        if eos:
            self._finish([last or []])
        else:
            self._extend(last or [])

    def moved_to(self, model: Predictor) -> tuple[ViewMemory, int | None]:
        """What has been learned, and the unfinished state, for a view of another model."""
        return self._carried_to(self.view.moved_to(model), set())

    def forgetting(self, word: str) -> tuple[ViewMemory, int | None]:
        """The same, for a view of this model that has not seen the word."""
        memory, tokens = _without_word(self.view, word)
        return self._carried_to(Adapting(self.view.inner, memory), tokens)

    def _carried_to(self, view: Adapting, forgotten: set[str]) -> tuple[ViewMemory, int | None]:
        if self.unfinished is None:
            return view.memory, None
        last = self.view.last_words(self.unfinished)
        context = [MARKERS[UNK] if token in forgotten else token for token in last]
        return view.memory, view.start(context, bos=False)

    def _sentences(self, text: Text | Iterable[Text]) -> Iterable[Text]:
        if isinstance(text, Corpus):  # as `train` reads it
            return text.sentences(self._tokenizer.auto_split)
        if isinstance(text, str):
            return SPLITTERS[self._tokenizer.typed_split](text)
        if isinstance(text, bytes) or not isinstance(text, Iterable):
            raise NgramError(f"observe takes a string, tokens or sentences, not {text!r:.60}")
        items: list[Any] = list(text if isinstance(text, list) else checked_sentences(text))
        are_tokens = all(map(self._is_token, items))
        # Under `whitespace`, "Hello!" could be a token, but not every token ends a sentence.
        if are_tokens and len(items) > 1 and all(_has_letters(i) and is_finished(i) for i in items):
            return items
        return [items] if are_tokens else items

    def _is_token(self, item: object) -> bool:
        """A token is known, or is one that the tokenizer would not split."""
        if not isinstance(item, str):
            return False
        if item in self.view.contents.vocabulary:
            return True
        # Splitting a subword again, or a symbol with its spacing, would not give it back.
        may_be_split = not self._tokenizer.is_subword and _has_letters(item)
        return len(self._tokenizer.tokens(item) if may_be_split else item.split()) < 2

    def _finish(self, sentences: list[Text]) -> None:
        if sentences and self.unfinished is not None:
            self._extend(sentences.pop(0))
            self.view.finish(self.unfinished)
            self.unfinished = None
        if sentences:
            self.view.learn(sentences)

    def _extend(self, text: Text) -> None:
        for word in without_markers(self._tokenizer.tokens(text)):
            state = self.view.start(()) if self.unfinished is None else self.unfinished
            self.unfinished = self.view.read(state, word)


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))
