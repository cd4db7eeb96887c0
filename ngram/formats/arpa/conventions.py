"""What the ARPA reader and writer share: limits, escapes, comments and stupid back-off."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ngram.errors import whole_number
from ngram.formats.model_file import tokenizer_from
from ngram.runtime.arrays import Float32s
from ngram.smoothing.backoff import refund
from ngram.store.contents import Contents
from ngram.store.tables import STUPID_BACKOFF, Tables
from ngram.store.trie import MAX_ORDER, Trie
from ngram.tokens.tokenizer import Tokenizer

LN_10 = math.log(10)
MAX_TOKEN_BYTES = 1 << 20
# As a base-10 logarithm, for all orders together: more takes a probability past what a float holds.
MAX_BACKOFF = 300

# Kaldi refuses -inf, and KenLM does in a back-off. So we write log 0 as -99e0. Other toolkits
# read that as their usual -99, and none spells it so, which lets us read it back as exactly 0.
LOG_ZERO, LOG_ZERO_SIZE = int.from_bytes(b"-99e0", "little"), 5

_UNWRITABLE = "[\0\t-\r \ud800-\udfff]"
_ESCAPE = r"u[0-9a-f]{4}"

SETTINGS = "# ngram settings: "
_ESCAPED = r"# ngram: \uXXXX in a token is the character with that code"
_UNNORMALISED = "# ngram: stupid-backoff scores, which are not probabilities"
# A subword tokenizer takes megabytes, and other toolkits read a line into a buffer of fixed size.
_LINE = 900

DEFAULT_TOKENIZER = Tokenizer("whitespace")


def needs_escapes(text: str) -> bool:
    return re.search(_UNWRITABLE, text) is not None


def escape(token: str) -> str:
    return re.sub(rf"{_UNWRITABLE}|\\(?={_ESCAPE})", lambda found: rf"\u{ord(found[0]):04x}", token)


def unescape(token: str) -> str:
    return re.sub(rf"\\{_ESCAPE}", lambda found: chr(int(found[0][2:], 16)), token)


def comment_lines(contents: Contents, is_escaped: bool) -> list[str]:
    """What ARPA cannot say of a model, as comments to go above \\data\\. Many need none."""
    is_stupid, folded = contents.smoothing.name == STUPID_BACKOFF, contents.vocabulary.folded
    settings = {
        "tokenizer": contents.tokenizer != DEFAULT_TOKENIZER and asdict(contents.tokenizer),
        "folded": folded > 1 and folded,  # one word takes all of <unk> anyway
        "charged_order": is_stupid and contents.tables.trie.order,
        "blocklist": contents.blocklist,
    }
    lines = [_ESCAPED] * is_escaped + [_UNNORMALISED] * is_stupid
    if needed := {name: value for name, value in settings.items() if value}:
        # With no spaces, none can be lost at the end of a line.
        text = json.dumps(needed, separators=(",", ":")).replace(" ", r"\u0020")
        lines += (SETTINGS + text[i : i + _LINE] for i in range(0, len(text), _LINE))
    return lines


class Comments(NamedTuple):
    """What `comment_lines` wrote."""

    is_escaped: bool
    is_stupid_backoff: bool
    tokenizer: Tokenizer | None
    folded: int
    charged_order: int
    """The order of a stupid back-off model whose scores include the back-off penalties."""
    blocklist: tuple[str, ...]

    @classmethod
    def read(cls, lines: Sequence[str]) -> "Comments":
        text = "".join(line.removeprefix(SETTINGS) for line in lines if line.startswith(SETTINGS))
        settings = json.loads(text or "{}")
        return cls(
            _ESCAPED in lines,
            _UNNORMALISED in lines,
            tokenizer_from(settings["tokenizer"]) if "tokenizer" in settings else None,
            whole_number("folded", settings.get("folded", 0), 0, 1 << 62),
            whole_number("order", settings.get("charged_order", 0), 0, MAX_ORDER),
            tuple(map(str, settings.get("blocklist", ()))),
        )


# A stupid back-off score includes a penalty for each order above its n-gram's. Near the start of a
# sentence no longer context exists, so our scorer *refunds* those penalties. Other toolkits do not,
# so the file adds the refund to each n-gram that begins with <s>. They then score exactly up to
# order 3. Above it, they differ only where a sentence's first words were never seen together.


def add_refunds(trie: Trie, k: int, entries: slice, logprobs: Float32s, backoffs: Float32s) -> None:
    """Change the values of some k-grams in place."""
    if k < trie.order:
        openings = list(trie.sentence_openings())[k - 1]
        part = slice(max(openings.start - entries.start, 0), max(openings.stop - entries.start, 0))
        logprobs[part] += refund(trie.order, k - 1)
        backoffs[part] += refund(trie.order, k)


def with_refunds(tables: Tables) -> Tables:
    """The tables as their ARPA file has them."""
    trie, every = tables.trie, slice(None)
    logprobs, backoffs = tables.logprobs_of(every).copy(), tables.backoffs_of(every).copy()
    for k in range(1, trie.order):
        level = trie.level(k)
        add_refunds(trie, k, level, logprobs[level], backoffs[level])
    return Tables(trie, logprobs, backoffs)


def without_refunds(tables: Tables) -> Tables:
    trie, logprobs = tables.trie, tables.logprobs_of(slice(None)).copy()
    for k, openings in enumerate(trie.sentence_openings(), 1):
        logprobs[openings] -= refund(trie.order, k - 1)
    return Tables(trie, logprobs, np.zeros(trie.row_count, np.float32))
