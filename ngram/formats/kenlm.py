"""Opening a KenLM binary file in place, and converting a KenLM trie into a full model.

The file is a header, the hashes of the words, the n-grams by length, and the words' spellings.
It lists no offsets, so each part is placed by the sizes of those before it, as `build_binary`
worked them out. It has no checksum either. Its words and unigrams are checked here, and the rest
as it is read, by `store/kenlm.py`.
"""

import mmap
import os
import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from ngram.errors import NgramError, option
from ngram.formats.arpa.conventions import LN_10, MAX_BACKOFF
from ngram.formats.arpa.lines import BadLine, Entries
from ngram.formats.arpa.reader import Placed, TableBuilder
from ngram.io.files import StrPath, display_name
from ngram.io.large_files import FileWatch
from ngram.runtime.arrays import Bytes, Float32s, Int32s, Int64s, frozen
from ngram.runtime.jit import eight_bytes, inlined, lean_kernel
from ngram.runtime.pinned import Pinned
from ngram.runtime.workspace import chunks, parallel_do, parallel_map
from ngram.store.building.levels import check_entries
from ngram.store.contents import Contents
from ngram.store.kenlm import KEY, Field, KenlmTables, Layout, damaged, read_bits, read_entries
from ngram.store.tables import IMPORTED, Smoothing, Tables
from ngram.store.trie import MAX_ORDER
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import (
    BOS,
    EOS,
    MARKERS,
    PADDING,
    UNK,
    UNSEEN,
    Vocabulary,
    choose_vocabulary,
)

_VERSION = re.compile(rb"[^\n]*? (?:incomplete|format version (\d{1,9}))\n")
# After the first line come numbers that show the byte order and the sizes of types.
_TEST_VALUES = struct.pack("<3f3IQ", 0, 1, -0.5, 1, 2**32 - 1, 0, 1)
_KINDS = (
    "probing",
    "probing, with rest costs",
    "trie",
    "trie, quantised",
    "trie, with compressed pointers",
    "trie, quantised, with compressed pointers",
)
_REBUILD = "load the ARPA file that it was built from"
_NO_FIELD = Field(0, 0, 0, 0)
_WORD_SLOT = np.dtype([("hash", "<i8"), ("number", "<u4")])
_MURMUR_FACTOR = 0xC6A4A7935BD1E995 - 2**64


@dataclass(frozen=True, eq=False)
class KenlmContents(Contents):
    tables: KenlmTables
    source: tuple[str, str | None] = ("", None)
    """The file's whole path, and the encoding of its words."""

    def __reduce__(self) -> tuple[object, ...]:
        """Another process maps the same file, and so shares it."""
        self.check_file()
        return read_kenlm, (*self.source, self.tokenizer), {"blocklist": self.blocklist}

    def full_tables(self, threads: int) -> Tables:
        if not self.tables.layout.is_trie:
            self.tables.refuse()
        return _full_tables(self.tables, threads)

    def unpacked(self, threads: int) -> Contents:
        parts = self.tokenizer, self.vocabulary, self.smoothing, self.full_tables(threads)
        return Contents(*parts, None, None, blocklist=self.blocklist)


def read_kenlm(path: StrPath, encoding: str | None, tokenizer: Tokenizer) -> KenlmContents:
    name = display_name(path)
    with Path(path).open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        watch = FileWatch(file, name, lambda was_written: not was_written)
    with suppress(AttributeError, OSError):  # huge pages save TLB misses, where there are any
        mapping.madvise(mmap.MADV_HUGEPAGE)
    parts = _Parts(np.frombuffer(mapping, np.uint8), name)
    kind, sizes, multiplier = parts.header()
    is_trie = kind.startswith("trie")
    hashes, fields = parts.trie(kind, sizes) if is_trie else parts.probing(kind, sizes, multiplier)
    words = _words(parts.rest(), hashes, encoding, name)

    layout = Layout(parts.data, frozen(np.array(fields)), frozen(np.empty(0, np.int32)), is_trie)
    _, starts, weights = _level(layout, 1, len(words), threads=1)
    if not (weights < MAX_BACKOFF).all() or (is_trie and (np.diff(starts) < 0).any()):
        raise damaged(name, "its 1-grams cannot be read")
    vocabulary, numbers = _vocabulary(words, weights[0], hashes, is_trie)
    tables = KenlmTables(
        name, f"KenLM {kind}", [len(vocabulary), *sizes[1:]], layout._replace(numbers=numbers)
    )
    source = os.fspath(Path(path).absolute()), encoding
    return KenlmContents(
        tokenizer, vocabulary, Smoothing(IMPORTED), tables, None, None, watch=watch, source=source
    )


class _Parts:
    """Steps through the file's parts in order. No step can leave the file."""

    def __init__(self, data: Bytes, name: str) -> None:
        self.data, self._name, self._end = data, name, 0

    def header(self) -> tuple[str, list[int], float]:
        """The kind of file, its number of n-grams of each length, and its hash slots per n-gram."""
        if found := _VERSION.match(self.data[:64].tobytes()):
            if not found[1]:
                raise NgramError(f"build_binary did not finish {self._name}; run it again")
            self._expect_version("format", int(found[1]), 5)
        if self._unpack("56x32s") != (_TEST_VALUES,) or not found:
            raise NgramError(
                f"{self._name} is a KenLM binary file whose header is damaged, or was made on an "
                f"old 32-bit or a big-endian machine; get a fresh copy, or {_REBUILD}"
            )
        order, multiplier, kind, has_words, version = self._unpack("B3xfI?3xI")
        if order < 2 or kind >= len(_KINDS) or not 1 <= multiplier < 2**32:
            raise damaged(self._name, "its header makes no sense")
        self._expect_version("layout", version, int(_KINDS[kind].startswith("trie")))
        if not has_words:
            raise NgramError(
                f"{self._name} is a KenLM binary file without its vocabulary; "
                f"run build_binary again without -v, or {_REBUILD}"
            )
        return _KINDS[kind], list(self._unpack(f"{order}Q4x")), multiplier

    def probing(
        self, kind: str, sizes: list[int], multiplier: float
    ) -> tuple[Int64s, list[list[Field]]]:
        """The hash of each word by its number, and the fields of each length of n-gram."""
        slots = [max(n + 1, int(np.float32(multiplier) * np.float32(n))) for n in sizes]
        version, count = self._unpack("II")
        self._expect_version("vocabulary", version, 0)
        table = np.frombuffer(self.data, _WORD_SLOT, slots[0], self._take(12 * slots[0]))
        table = table[table["hash"] != 0]
        if not len(table) + 1 == count <= sizes[0] + 1 or table["number"].max(initial=0) >= count:
            raise damaged(self._name, "its vocabulary cannot be read")
        hashes, fields = np.zeros(count, np.int64), []
        hashes[table["number"]] = table["hash"]
        for k, size in enumerate([sizes[0] + 1, *slots[1:]], 1):
            is_top, key_bits = k == len(sizes), 64 if k > 1 else 0
            stride = key_bits + (32 if is_top else 96 if "rest" in kind else 64)
            start = 8 * self._take(size * stride // 8)
            widths = (key_bits, 31, 1) if is_top else (key_bits, 31, 1, 32)
            key, logprob, longer, backoff = _side_by_side(start, stride, size, *widths)
            fields.append([key, logprob, backoff, longer])
        return hashes, fields

    def trie(self, kind: str, sizes: list[int]) -> tuple[Int64s, list[list[Field]]]:
        """What `probing` returns, for a trie."""
        stored = np.frombuffer(self.data, "<i8", sizes[0] + 1, self._take(8 * sizes[0] + 8))
        if not 0 <= stored[0] < sizes[0]:  # the number of words but <unk>, which has no hash
            raise damaged(self._name, "its vocabulary cannot be read")
        is_quantised, logprob_bits, backoff_bits = "quantised" in kind, 31, 32
        bins = [0] * (2 * len(sizes) - 2)  # where the values are, for each weight of each length
        if is_quantised:
            version, logprob_bits, backoff_bits = self._unpack("BBB5x")
            self._expect_version("quantising", version, 2)
            if max(logprob_bits, backoff_bits) > 25:
                raise damaged(self._name, "its header makes no sense")
            for i in range(len(bins) - 1):
                bins[i] = self._take(4 << (backoff_bits if i % 2 else logprob_bits))
        start = 8 * self._take(16 * (sizes[0] + 2))
        fields = [_side_by_side(start, 128, sizes[0], 0, 32, 32, 56)]
        for k, size in enumerate(sizes[1:], 2):
            longer = _NO_FIELD
            if k == len(sizes):
                backoff_bits = 0
            elif "compressed" in kind:
                longer = self._compressed_pointers(size, sizes[k])
            else:
                longer = longer._replace(bits=sizes[k].bit_length())
            turn = -1 if is_quantised else 1  # a quantised back-off comes before the probability
            widths = sizes[0].bit_length(), *(logprob_bits, backoff_bits)[::turn], longer.bits
            start = 8 * self._take(((size + 1) * sum(widths) + 7) // 8 + 8)
            key, *weights, pointer = _side_by_side(start, sum(widths), size, *widths)
            logprob, backoff = weights[::turn]
            fields.append(
                [
                    key,
                    logprob._replace(table=bins[2 * k - 4]),
                    backoff._replace(table=bins[2 * k - 3]),
                    pointer._replace(table=longer.table, table_size=longer.table_size),
                ]
            )
        return stored[: stored[0] + 1], fields

    def _compressed_pointers(self, size: int, highest: int) -> Field:
        """Their high bits are in a table: as many as save most room, up to the user's limit."""
        start, bits = self._end, highest.bit_length()
        version, limit = self._unpack("BB")
        self._expect_version("pointer compression", version, 0)
        high_bits = min(
            range(min(bits, limit) + 1), key=lambda n: 64 * (highest >> bits - n) - (size + 1) * n
        )
        table_size = (highest >> bits - high_bits) + 1
        self._take(8 * table_size + 13)  # with the rest of a header of 8 bytes, and 7 to align by
        return Field(0, 0, bits - high_bits, 0, start + -start % 8 + 8, table_size)

    def rest(self) -> Bytes:
        return self.data[self._end :]

    def _take(self, size: int) -> int:
        start, self._end = self._end, self._end + size
        if self._end > len(self.data):
            raise damaged(self._name, "it is cut short, or its header is wrong")
        return start

    def _unpack(self, fields: str) -> tuple[Any, ...]:
        layout = struct.Struct(f"<{fields}")
        return layout.unpack_from(self.data.data, self._take(layout.size))

    def _expect_version(self, part: str, version: int, known: int) -> None:
        if version != known:
            raise NgramError(
                f"{self._name} is a KenLM binary file of {part} version {version}, and only "
                f"version {known} can be read; {_REBUILD}"
            )


def _side_by_side(start: int, stride: int, size: int, *widths: int) -> list[Field]:
    """The four fields of entries that are `stride` bits apart. Those not given are empty."""
    starts = accumulate(widths, initial=start)
    fields = [Field(first, stride, bits, size) for first, bits in zip(starts, widths, strict=False)]
    return [*fields, _NO_FIELD][:4]


def _words(rest: Bytes, hashes: Int64s, encoding: str | None, name: str) -> list[str]:
    """The spellings that end the file, each checked against its hash."""
    if rest[:6].tobytes() != b"<unk>\0":
        raise damaged(name, "it is cut short, or its header is wrong")
    ends = np.flatnonzero(rest == 0)[: len(hashes)]
    if len(ends) < len(hashes):
        raise damaged(name, "it is cut short")
    text, found = rest[: ends[-1]].tobytes(), np.empty(len(ends), np.int64)
    _hash_words(np.frombuffer(text + PADDING, np.uint8), ends, found)
    if not np.array_equal(found[1:], hashes[1:]):
        raise damaged(name, "its words do not match their hashes")
    try:
        # KenLM takes any bytes for a word, and models of the web have some that are not UTF-8.
        words = text.decode(encoding or "utf-8", "surrogateescape").split("\0")
    except (LookupError, UnicodeError):
        words = []
    if len(words) != len(ends):
        raise NgramError(f"the words of {name} are not in {encoding}; check {option('encoding')}")
    return words


def _vocabulary(
    words: list[str], logprobs: Float32s, hashes: Int64s, is_trie: bool
) -> tuple[Vocabulary, Int32s]:
    """The columns are those that the ARPA file would give. Also return each one's number."""
    # A popular script lists </s> twice. KenLM uses the entry that its search meets first.
    _, used, repeats = np.unique(hashes[1:], return_index=True, return_counts=True)
    used += 1
    for i in np.flatnonzero(repeats > 1) if is_trie else ():
        used[i] = _number_in_trie(hashes, used[i])
    # As in KenLM, a marker that the file lacks is <unk>.
    markers = [UNK] * len(MARKERS)
    for column in BOS, EOS:
        with suppress(ValueError):
            is_marker = hashes[used] == hashes[words.index(MARKERS[column])]
            markers[column], used = used[is_marker].item(), used[~is_marker]
    listed = np.append(markers, np.sort(used)).astype(np.int32)
    spelled = [*MARKERS, *map(words.__getitem__, listed[len(MARKERS) :].tolist())]
    ranks = np.unique(logprobs[listed], return_inverse=True)[1]
    vocabulary, columns = choose_vocabulary(spelled, ranks, np.ones(len(listed), np.bool_))
    return vocabulary, frozen(listed[columns.argsort()])


def _number_in_trie(hashes: Int64s, number: int) -> int:
    """Of the entries that have this one's hash, the one that KenLM's interpolation search meets."""
    keys = hashes.view(np.uint64)
    key, low, high, least, most = int(keys[number]), 0, len(keys), 0, 2**64 - 1
    while high - low > 1 and least < most:
        room = high - low - 1
        guess = np.float32(key - least) / np.float32(most - least) * np.float32(room)
        middle = low + 1 + min(int(guess), room - 1)
        if (found := int(keys[middle])) == key:
            return middle
        low, least, high, most = (
            (middle, found, high, most) if found < key else (low, least, middle, found)
        )
    return number


def _level(layout: Layout, k: int, size: int, threads: int) -> tuple[Int32s, Int64s, Float32s]:
    """What `read_entries` gives, for all the k-grams."""
    keys, starts = np.empty(size, np.int32), np.empty(size, np.int64)
    weights = np.empty((size, 2), np.float32)
    pinned = Pinned(layout)
    parallel_do(
        lambda part: read_entries(pinned, k, part.start, keys[part], starts[part], weights[part]),
        chunks(slice(0, size)),
        threads,
    )
    return keys, starts, weights.T


def _full_tables(trie: KenlmTables, threads: int) -> Tables:
    """KenLM's trie has each n-gram as a first word and a suffix. List them, and build ours."""
    layout, name = trie.layout, trie.name
    check_entries(sum(trie.sizes))
    if len(trie.sizes) > MAX_ORDER:
        raise NgramError(f"{name} has an order over {MAX_ORDER}, so it can only score text")
    width = Field(*layout.fields[0, KEY]).size
    columns = np.full(width, UNSEEN, np.int32)
    columns[layout.numbers[::-1]] = np.arange(len(layout.numbers))[::-1]
    _, starts, weights = _level(layout, 1, width, threads)
    logprobs, backoffs = _natural_logs(weights[:, layout.numbers])
    builder = TableBuilder(logprobs, backoffs, threads)
    # For each length from 2, each entry's first word and the entry of its suffix.
    firsts: list[Int32s] = []
    suffixes: list[Int32s] = []

    def place(part: slice) -> Placed:
        entries, words = np.arange(part.start, part.stop), []
        for own, below in zip(firsts[::-1], suffixes[::-1], strict=True):
            words.append(own[entries])
            entries = below[entries]
        ngrams = np.array([*words, columns[entries]])
        if ngrams.min() == UNSEEN or not (weights[:, part] < MAX_BACKOFF).all():
            raise damaged(name)
        logprobs, backoffs = _natural_logs(weights[:, part])
        return builder.place(Entries(ngrams, logprobs, backoffs, range(len(entries))))

    for k, size in enumerate(trie.sizes[1:], 2):
        extensions = np.diff(starts, append=size)
        if starts[:1].any() or starts.max(initial=0) > size or extensions.min(initial=0) < 0:
            raise damaged(name)
        suffixes.append(np.arange(len(starts), dtype=np.int32).repeat(extensions))
        keys, starts, weights = _level(layout, k, size, threads)
        if len(suffixes[-1]) != size or keys.view(np.uint32).max(initial=0) >= width:
            raise damaged(name)
        firsts.append(columns[keys])
        try:
            parts = parallel_map(place, chunks(slice(0, size)), threads)
            builder.add_level(parts, size, is_top=k == len(trie.sizes))
        except BadLine:
            raise damaged(name, f"it has a {k}-gram twice") from None
    tables = builder.finish(may_be_unigram=False)
    if tables.ceiling() > MAX_BACKOFF * LN_10:
        raise damaged(name)
    return tables


def _natural_logs(weights: Float32s) -> Float32s:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(weights.astype(np.float64) * LN_10, np.float32)


@lean_kernel
def _hash_words(text: Bytes, ends: Int64s, hashes: Int64s) -> None:
    """MurmurHash64A, with a seed of 0."""
    start = 0
    for i in range(len(ends)):
        mixed = (ends[i] - start) * _MURMUR_FACTOR
        while ends[i] - start >= 8:
            block = _fold(eight_bytes(text, start) * _MURMUR_FACTOR) * _MURMUR_FACTOR
            mixed, start = (mixed ^ block) * _MURMUR_FACTOR, start + 8
        if start < ends[i]:
            mixed = (mixed ^ read_bits(text, 8 * start, 8 * (ends[i] - start))) * _MURMUR_FACTOR
        hashes[i], start = _fold(_fold(mixed) * _MURMUR_FACTOR), ends[i] + 1


@inlined
def _fold(bits: int) -> int:
    return bits ^ (bits >> 47 & 0x1FFFF)
