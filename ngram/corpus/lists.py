"""Lists of phrases with their counts, in the formats that they are published in.

In: a mapping, or files. Out: each phrase, with spaces between its tokens, and its count.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, product, takewhile
from typing import Any

from ngram.corpus.blocks import checked_counts
from ngram.corpus.reading import read
from ngram.corpus.records import is_total, parse_count
from ngram.corpus.sources import TextFile
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE

_Listed = Iterator[tuple[str, int]]

# How many lines a file's format is judged by.
_JUDGED = 200
# The first of those that fit best is taken. The comma is last, as it may be within a number.
_SEPARATORS = "\t", ";", "|", ", ", ": ", " ", ","
# In a phrase of tokens, a quote stands alone. In a cell of CSV, it touches what it encloses.
_is_quoted = re.compile(r'"(?! )(?:[^"]|"")+"').fullmatch
_MAPPING = re.compile(r'\s*\{(?:\s*"(?:[^"\\]|\\.)*"\s*:\s*[\d.]+\s*(?:,|\}\s*$)){2}')
_NAMES = "n-?gram|word|phrase|query|term|token|text"
_PHRASE_NAME = re.compile(rf"(?i)\b(?:{_NAMES})\b")
_PHRASE_HEADING = re.compile(rf"(?i)(?:key|search )?(?:{_NAMES}|queries|name)s?")
_PANDAS_HEADER = "0,1"
_COUNT_NAME = re.compile(r"(?i)\b(?:count|freq|frequency)\b")
_HEADER = re.compile(r"(?i)\W*(?:\w+\W+(?:count|freq\w*)|(?:count|freq\w*)\W+\w+)\W*")
_TITLE = re.compile(r"# \S+ .*|.+ .+ (?:19|20)\d\d\s*")

# Google Books has a line for each year in versions 1 and 2, and a cell for each in version 3.
_BOOKS = re.compile(r"([^\t]+)\t(?:[12]\d{3}\t(\d+)(?:\t\d+){1,2}|((?:\d{1,4},\d+,\d+\t?)+))\s*")
_YEARS_COUNT = re.compile(r",(\d+),")
_TAG = re.compile(r"_(?:NOUN|VERB|ADJ|ADV|PRON|DET|ADP|NUM|CONJ|PRT|X|ROOT|\.)(_?)(?= |=>|$)")
_BOOKS_MARKERS = {"_START_": "<s>", "_END_": "</s>"}

_KEYBOARD = re.compile(r"\s*word=.*,\s*f=\d")
_ATTRIBUTE = re.compile(r"(\w+)=(.*?)\s*(?:,\s*(?=\w+=)|$)")
_UNSUGGESTED = re.compile(
    r",\s*(?:(?:not_a_word|possibly_offensive|blacklisted)=true|flags=[^,]*offensive)"
)
# AOSP's f is 255 for a probability of 1, and each step down divides that by 1.15. Rare words would
# round to the same count, so none gets less than its f.
_KEYBOARD_COUNTS = {str(f): max(round(1e13 * 1.15 ** (f - 255)), f) for f in range(256)}


def read_counts(
    source: Any, column: str | None, count_column: str | None, encoding: str | None
) -> _Listed:
    if hasattr(source, "items") and not hasattr(source, "columns"):  # also a pandas Series
        phrases = [_phrase(phrase) for phrase, _ in source.items()]
        yield from zip(phrases, checked_counts(n for _, n in source.items()), strict=True)
        return
    is_many = isinstance(source, Iterable) and not isinstance(source, str)
    paths = list(source) if is_many and not hasattr(source, "columns") else [source]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise NgramError(
            f"give a mapping of phrases to counts, or the paths of files, not {source!r:.60}"
        )
    tagged, plain = Counter[str](), set[str]()
    for file in read(*paths, encoding=encoding, split="lines", verbatim=True)._sources:
        if not isinstance(file, TextFile):
            raise NgramError(f"{file.name} is text, not counts; train on it")
        head = [] if column or count_column else list(islice(file.lines(), _JUDGED))
        if any(map(_KEYBOARD.match, head)):
            yield from _keyboard_words(file)
        elif any(head) and all(map(_BOOKS.fullmatch, filter(str.strip, head))):
            yield from _books_ngrams(file, tagged, plain)
        elif _MAPPING.match("".join(head)):
            yield from read_counts(_json_mapping(file), None, None, None)
        elif pattern := _line_pattern(file, head):
            yield from _lines(file, pattern, head)
        else:
            yield from _table(file, "\n".join(head[:PREAMBLE]), column, count_column)
    yield from (each for each in tagged.items() if each[0] not in plain)


def _phrase(key: object) -> str:
    tokens = key if isinstance(key, tuple) else (key,)
    if not all(isinstance(token, str) for token in tokens):
        raise NgramError(f"a phrase is a string or a tuple of strings, not {key!r:.60}")
    return " ".join(tokens)


def _json_mapping(file: TextFile) -> object:
    try:
        return json.loads("\n".join(file.lines()))
    except (ValueError, RecursionError) as error:
        raise NgramError(f"{file.name} is not JSON ({error}); mend it") from None


def _bad_line(file: TextFile, number: int, line: str, expected: str) -> NgramError:
    return NgramError(f"{file.name}: line {number:,}, {line!r:.60}, is not {expected}; mend it")


def _line_pattern(file: TextFile, head: list[str]) -> re.Pattern[str] | None:
    """The pattern of a phrase and a count that fits most lines, or None if that is in doubt."""
    lines, fitting = [line for line in head if line.strip(" \t,;|")], {}
    for separator, is_count_last in product(_SEPARATORS, (True, False)):
        mark = re.escape(separator[0])
        phrase = ".+?" if separator in (" ", ": ") else rf'"(?:[^"]|"")+"|[^{mark}]+'
        number = r"-?\d[\d.eE+-]*" if mark == "," else r"-?\d(?:[\d.,'’eE+\xa0\u202f-]*\d)?"
        cells = [f"(?P<phrase>{phrase})", rf'(?P<count>{number}|"\d[^"]*")']
        between = rf" *{re.escape(separator)} *".join(cells if is_count_last else cells[::-1])
        pattern = re.compile(rf"\s*{between}[\s{mark}]*")
        fitting[pattern] = list(filter(None, map(pattern.fullmatch, lines)))
    best = max(fitting, key=lambda pattern: len(fitting[pattern]))
    phrases, numbers = ([match[name] for match in fitting[best]] for name in ("phrase", "count"))
    if len(numbers) >= 10 and numbers == [str(i + 1) for i in range(len(numbers))]:
        raise NgramError(f"the numbers in {file.name} are ranks; give counts, such as 1e9 // rank")
    # A number beside every phrase is a rank, or a second count.
    has_more = len(phrases) > 2 and all(re.search(r"^\d+\s|\s[\d.]+$", each) for each in phrases)
    is_usual = len(phrases) >= max(len(lines) / 2 - 1, 1)
    return best if is_usual and not has_more else None


def _lines(file: TextFile, pattern: re.Pattern[str], head: list[str]) -> _Listed:
    """Every line must fit the pattern, except for a header and the titles above it."""
    # Above single words, a comment or "Top words 2024" is a title, though it ends with a number.
    titles, has_begun, total = len(list(takewhile(_TITLE.fullmatch, head))), False, 0
    fitting = list(filter(None, map(pattern.fullmatch, head[titles:])))
    if not fitting or any(" " in match["phrase"] for match in fitting):
        titles, fitting = 0, list(filter(None, map(pattern.fullmatch, head)))
    header = _numbered_header(file, fitting)
    for number, line in enumerate(file.lines(), 1):
        match = pattern.fullmatch(line) if number > titles and line != header else None
        if match and (count := parse_count(match["count"].strip('"'))) is not None:
            phrase = match["phrase"]
            phrase = phrase[1:-1].replace('""', '"') if _is_quoted(phrase) else phrase
            if not is_total(phrase, count, total):
                yield phrase, count
            has_begun, total = True, total + count
        elif line == header or _HEADER.fullmatch(line):
            has_begun = True
        elif re.search(r"\w", line):
            if match or has_begun:
                raise _bad_line(file, number, line, "a phrase and a whole number")
            notify(f"Left out line {number:,} of {file.name}, {line!r:.60}, as a title.")


def _numbered_header(file: TextFile, fitting: list[re.Match[str]]) -> str | None:
    """The first line, if it is a header whose column of counts is named by a number: word,2024."""
    first, *counts = (parse_count(match["count"].strip('"')) or 0 for match in fitting)
    line, phrase, is_year = (
        fitting[0].string,
        fitting[0]["phrase"].strip('" '),
        1900 <= first < 2100,
    )
    if (is_year and _PHRASE_HEADING.fullmatch(phrase)) or line == _PANDAS_HEADER:
        notify(f"Took {line!r} in {file.name} for a header.")
        return line
    if is_year and len(counts) > 3 and counts == sorted(counts, reverse=True) and first < counts[0]:
        raise NgramError(
            f"{file.name} is in order of count but for {line!r:.60}, which may be a header; "
            "remove that line, or move it to its place"
        )
    return None


def _table(file: TextFile, head: str, column: str | None, count_column: str | None) -> _Listed:
    names = _PHRASE_NAME.search(head), _COUNT_NAME.search(head)
    column, count_column = (
        given or (name and name[0])
        for given, name in zip((column, count_column), names, strict=True)
    )
    if not (column and count_column):
        raise NgramError(
            f"{file.name} does not have just a phrase and a count on each line; if it is a table, "
            f"give both {option('column')} and {option('count_column')}, by name or number"
        )
    options = replace(file.options, column=str(column), count_column=str(count_column))
    for texts, counts in replace(file, options=options).counted_texts(cleans=False):
        yield from zip(texts, counts, strict=True)


def _books_ngrams(file: TextFile, tagged: Counter[str], plain: set[str]) -> _Listed:
    """Yield the untagged n-grams, and add them to `plain`.

    Those with a part of speech on every word are summed in `tagged`, in case no file has them bare.
    """
    totals = Counter[str]()
    for number, line in enumerate(file.lines(), 1):
        if match := _BOOKS.fullmatch(line):
            totals[match[1]] += int(match[2] or sum(map(int, _YEARS_COUNT.findall(match[3]))))
        elif line.strip():
            raise _bad_line(file, number, line, "a Google Books n-gram")
    for phrase, count in totals.items():
        words, tags = _TAG.sub("", phrase).split(" "), _TAG.findall(phrase)
        text = " ".join(_BOOKS_MARKERS.get(word, word) for word in words)
        if "=>" in phrase or any(tags):  # a dependency, or a tag that stands for any such word
            continue
        if not tags:
            plain.add(text)
            yield text, count
        elif len(tags) == sum(word not in _BOOKS_MARKERS for word in words):
            tagged[text] += count


def _keyboard_words(file: TextFile) -> _Listed:
    """The words that may be suggested, and the bigrams of those. Shortcuts have no frequency."""
    words, bigrams, word = dict[str, int](), [], ""
    for number, line in enumerate(file.lines(), 1):
        if not line.lstrip().startswith(("word=", "bigram=")):
            continue
        fields = dict(_ATTRIBUTE.findall(line))
        if (count := _KEYBOARD_COUNTS.get(fields.get("f", ""))) is None:
            raise _bad_line(file, number, line, "a word with an f from 0 to 255")
        if "bigram" in fields:
            bigrams.append((word, fields["bigram"], count))
        else:
            word = fields["word"]
            words[word] = 0 if _UNSUGGESTED.search(line) else count
    yield from words.items()
    yield from ((f"{a} {b}", n) for a, b, n in bigrams if words.get(a) and words.get(b))
