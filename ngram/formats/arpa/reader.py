"""Reading an ARPA file. Memory follows the lines that it has, never the sizes that it claims."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ngram.errors import NgramError, notify, option
from ngram.formats.arpa.comments import DEFAULT_TOKENIZER, SETTINGS, Comments
from ngram.formats.arpa.conventions import LN_10, MAX_BACKOFF, unescape
from ngram.formats.arpa.lines import Unigrams, parse
from ngram.formats.arpa.openings import without_refunds
from ngram.formats.arpa.sections import Damage, LineRange, Sections
from ngram.formats.arpa.tables import Placed, TableBuilder
from ngram.formats.settings import MISFITS
from ngram.io.escapes import printable
from ngram.runtime.arrays import Float32s, Int64s
from ngram.runtime.parallel import parallel_map
from ngram.smoothing.stupid_backoff import charged
from ngram.store.building.levels import MAX_ENTRIES
from ngram.store.contents import Contents
from ngram.store.tables import IMPORTED, STUPID_BACKOFF, Smoothing
from ngram.store.trie import MAX_ORDER
from ngram.tokens.tokenizer import NEWLINE, Tokenizer
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, Vocabulary, choose_vocabulary

_MAX_PREAMBLE = 1 << 20
# Scripts that edit a file may write its counts as floats, such as 5.0 or 1.2e+06.
_SIZE = re.compile(r"ngram\s*(\d{1,30})\s*=\s*(\d{1,30}(?:\.\d{0,30})?(?:e\+?\d\d?)?)", re.I | re.A)
# What KenLM gives a marker that the file lacks.
_ABSENT_LOGPROB = -100 * LN_10


class NotArpa(Exception):
    """The file does not begin as ARPA does."""


class _Claim(NamedTuple):
    """A line of the header."""

    k: int
    size: int
    line: int


class _Words(NamedTuple):
    spellings: list[bytes]
    values: Float32s
    """The log-probabilities, above the back-offs."""
    lines: Sequence[int] | Int64s


_Part = TypeVar("_Part", _Words, Placed)


def read_arpa(
    chunks: Iterable[bytes],
    name: str,
    named: Tokenizer | None,
    lowercase: bool,
    threads: int,
    as_written: bool = False,
) -> Contents:
    """Read the file from its chunks, which are UTF-8 with "\\n" line ends.

    `named` and `lowercase` are what the user asked for, in place of what the file records. With
    `as_written`, the numbers of stupid back-off stay as other toolkits take them.
    """
    sections = Sections(chunks)
    preamble = _preamble(sections)
    try:
        comments = Comments.read(preamble)
    except MISFITS:
        raise NgramError(
            f"{name} has damaged `{SETTINGS.strip()}` lines; get a fresh copy, or delete them and "
            f"give {option('tokenizer')}"
        ) from None
    if {"iARPA", "qARPA"}.intersection(preamble):
        raise NgramError(
            f"{name} is one of IRSTLM's own formats, whose numbers are not ARPA's; "
            "convert it with `compile-lm --text=yes`"
        )
    try:
        claims = _header(sections)
        parts = _section(sections, claims[0], _words, threads)
        vocabulary, unigrams, builder = _unigrams(parts, comments.is_escaped, name, threads)

        def place(k: int, run: LineRange) -> Placed:
            return builder.place(parse(run, k, unigrams))

        for claim in claims[1:]:
            placed = _section(sections, claim, partial(place, claim.k), threads)
            builder.add_level(placed, claim.size, is_top=claim.k == len(claims))
        _ending(sections)
    except Damage as damage:
        raise NgramError(f"{name}, {damage}; mend that, or get a fresh copy") from None
    tables = builder.finish(may_be_unigram=comments.charged_order < 2)
    if tables.ceiling() > MAX_BACKOFF * LN_10:
        raise NgramError(
            f"{name} has back-offs that add up, over its orders, past the limit of {MAX_BACKOFF}; "
            "mend the largest, or get a fresh copy"
        )
    is_stupid = comments.is_stupid_backoff and not as_written
    if is_stupid:
        tables = without_refunds(tables) if comments.charged_order else charged(tables)
    vocabulary.folded = comments.folded
    smoothing = Smoothing(STUPID_BACKOFF if is_stupid else IMPORTED)
    tokenizer = _tokenizer(comments, named, lowercase, vocabulary)
    return Contents(
        tokenizer,
        vocabulary,
        smoothing,
        tables,
        None,
        None,
        listed_bos=builder.listed_bos,
        blocklist=comments.blocklist,
    )


def _tokenizer(
    comments: Comments, named: Tokenizer | None, lowercase: bool, vocabulary: Vocabulary
) -> Tokenizer:
    """Naming the tokenizer that the file records keeps the settings that it records with it."""
    recorded = comments.tokenizer
    if recorded is not None and (named is None or named.name == recorded.name):
        definition = (named or recorded).definition
        return replace(recorded, lowercase=recorded.lowercase or lowercase, definition=definition)
    chosen = foreign_tokenizer(named, lowercase)
    # Version 0.2 recorded no tokenizer, but only a model of stanzas has a line break as a token.
    has_stanzas = chosen.name == "words" and comments.is_escaped and NEWLINE in vocabulary
    return replace(chosen, newlines=has_stanzas)


def foreign_tokenizer(named: Tokenizer | None, lowercase: bool) -> Tokenizer:
    """For a file that records none."""
    chosen = named or DEFAULT_TOKENIZER
    if chosen.name == "sp":  # another toolkit counted the pieces just as spm_encode wrote them
        chosen = replace(chosen, revision=1)
    return replace(chosen, lowercase=lowercase)


def _preamble(sections: Sections) -> list[str]:
    lines: list[str] = []
    size = 0
    try:
        while sections.heading != "\\data\\":
            for run in sections.body():
                found = [text for _, text in run.lines()]
                size += run.stop - run.start + 100
                size -= sum(len(text) + 1 for text in found if text.startswith(SETTINGS))
                if size > _MAX_PREAMBLE:
                    raise NotArpa("it has no \\data\\ line in its first megabyte")
                lines += found
            if sections.heading is None:
                raise NotArpa("it has no \\data\\ line")
    except Damage as damage:
        raise NotArpa(str(damage)) from None
    return lines


def _header(sections: Sections) -> list[_Claim]:
    claims: list[_Claim] = []
    for line, text in _without_comments(sections):
        k = len(claims) + 1
        if not (found := _SIZE.fullmatch(text)) or int(found[1]) != k or float(found[2]) % 1:
            raise Damage(line, f"expected `ngram {k}=COUNT` or `\\1-grams:`, not {text!r:.60}")
        claims.append(_Claim(k, int(float(found[2])), line))
        if k > MAX_ORDER:
            raise Damage(line, f"the order is over the limit of {MAX_ORDER}")
        if sum(claim.size for claim in claims) > MAX_ENTRIES:
            raise Damage(line, f"the header claims more than the limit of {MAX_ENTRIES:,} n-grams")
    if not claims or not claims[0].size:
        raise Damage(claims[0].line if claims else sections.line, "the header lists no 1-grams")
    return claims


def _without_comments(sections: Sections) -> Iterator[tuple[int, str]]:
    for run in sections.body():
        yield from ((line, text) for line, text in run.lines() if not text.startswith("#"))


def _expect(sections: Sections, heading: str) -> None:
    if sections.heading is None:
        raise Damage(sections.line, f"the file ends before {heading}, so it was cut short")
    if sections.heading != heading:
        shown = printable(sections.heading[:60])
        raise Damage(sections.line, f"expected {heading}, not {shown}")


def _section(
    sections: Sections, claim: _Claim, work: Callable[[LineRange], _Part], threads: int
) -> Iterator[_Part]:
    heading = f"\\{claim.k}-grams:"
    if not claim.size and sections.heading != heading:
        return
    _expect(sections, heading)
    size, promise = 0, f"the {claim.size:,} that the header gives on line {claim.line}"
    for part in parallel_map(work, sections.body(), threads):
        if size + len(part.lines) > claim.size:
            raise Damage(
                part.lines[claim.size - size], f"there are more {claim.k}-grams than {promise}"
            )
        size += len(part.lines)
        yield part
    if size < claim.size:
        what = "the section ends" if sections.heading else "the file is cut short"
        raise Damage(sections.line, f"{what} after {size:,} {claim.k}-grams of {promise}")


def _ending(sections: Sections) -> None:
    _expect(sections, "\\end\\")
    # Reading on also has a compressed file's checksum verified.
    line, _ = next(_without_comments(sections), (0, ""))
    if line or sections.heading is not None:
        raise Damage(line or sections.line, "the file goes on after \\end\\")


def _words(run: LineRange) -> _Words:
    entries = parse(run, 1, Unigrams.of({}))
    spans = zip(*entries.words.tolist(), strict=True)
    spellings = [run.block[start:stop] for start, stop in spans]
    return _Words(spellings, np.array([entries.logprobs, entries.backoffs]), entries.lines)


def _unigrams(
    section: Iterable[_Words], is_escaped: bool, name: str, threads: int
) -> tuple[Vocabulary, Unigrams, TableBuilder]:
    """Put the words in order of probability, which is as near as ARPA comes to their counts."""
    parts = list(section)
    spellings = [spelling for part in parts for spelling in part.spellings]
    tokens = list(map(bytes.decode, spellings))
    if is_escaped:
        tokens = list(map(unescape, tokens))
    lines: dict[str, int] = {}
    for token, line in zip(tokens, (line for part in parts for line in part.lines), strict=True):
        if lines.setdefault(token, line) != line and token not in MARKERS[BOS:]:
            raise Damage(line, f"{token!r:.60} was already listed, on line {lines[token]}")

    # Some toolkits write the markers in capitals.
    spelled = [marker if marker in lines else marker.upper() for marker in MARKERS]
    numbers = {marker: column for column, marker in enumerate(spelled)}
    if spelled[EOS] not in lines:
        notify(f"{name} has no </s>, so score with {option('eos', False)}.", logging.WARNING)
    listed = [numbers.setdefault(token, len(numbers)) for token in tokens]
    values = np.zeros((2, len(numbers)), np.float32)
    values[0] = _ABSENT_LOGPROB
    # A widely copied patch lists </s> a second time. As in KenLM, the first one counts.
    distinct, firsts = np.unique(listed, return_index=True)
    values[:, distinct] = np.hstack([part.values for part in parts])[:, firsts]

    words = [*MARKERS, *list(numbers)[len(MARKERS) :]]
    ranks = np.unique(values[0], return_inverse=True)[1]
    vocabulary, columns = choose_vocabulary(words, ranks, np.ones(len(words), np.bool_))
    logprobs, backoffs = values[:, columns.argsort()]
    markers = {marker.encode(): column for column, marker in enumerate(MARKERS)}
    unigrams = Unigrams.of(markers | dict(zip(spellings, columns[listed].tolist(), strict=True)))
    return vocabulary, unigrams, TableBuilder(logprobs, backoffs, threads)
