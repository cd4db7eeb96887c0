"""What the ARPA reader and writer agree on. docs/reference/arpa.md describes the format."""

import math
import re

from ngram.store.trie import MAX_ORDER

LN_10 = math.log(10)
MAX_TOKEN_BYTES = 1 << 20
MAX_LINE_BYTES = (MAX_ORDER + 1) * MAX_TOKEN_BYTES
# As a base-10 logarithm, for all orders together: more takes a probability past what a float holds.
MAX_BACKOFF = 300

# Kaldi refuses -inf, and KenLM does in a back-off. Other toolkits read this as the -99 that they
# use for log 0, and none writes it so, which lets a zero come back from our own files as a zero.
LOG_ZERO = b"-99e0"

_UNWRITABLE = "[\0\t-\r \ud800-\udfff]"
_ESCAPE = r"u[0-9a-f]{4}"


def needs_escapes(text: str) -> bool:
    return re.search(_UNWRITABLE, text) is not None


def escape(token: str) -> str:
    return re.sub(rf"{_UNWRITABLE}|\\(?={_ESCAPE})", lambda found: rf"\u{ord(found[0]):04x}", token)


def unescape(token: str) -> str:
    return re.sub(rf"\\{_ESCAPE}", lambda found: chr(int(found[0][2:], 16)), token)
