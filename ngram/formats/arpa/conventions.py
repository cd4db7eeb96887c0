"""What the ARPA reader and writer agree on. docs/reference/arpa.md describes the format."""

import math
import re

from ngram.store.trie import MAX_ORDER

LN_10 = math.log(10)
MAX_TOKEN_BYTES = 1 << 20
MAX_LINE_BYTES = (MAX_ORDER + 1) * MAX_TOKEN_BYTES
# As a base-10 logarithm, for all orders together: more takes a probability past what a float holds.
MAX_BACKOFF = 300

# Comments above \data\, which other toolkits pass over, for what the format cannot say.
ESCAPED = r"# ngram: \uXXXX in a token is the character with that code"
UNNORMALISED = "# ngram: stupid-backoff scores, which are not probabilities"

_UNWRITABLE = "[\0\t-\r \ud800-\udfff]"
_ESCAPE = r"u[0-9a-f]{4}"


def needs_escapes(text: str) -> bool:
    return re.search(_UNWRITABLE, text) is not None


def escape(token: str) -> str:
    return re.sub(rf"{_UNWRITABLE}|\\(?={_ESCAPE})", lambda found: rf"\u{ord(found[0]):04x}", token)


def unescape(token: str) -> str:
    return re.sub(rf"\\{_ESCAPE}", lambda found: chr(int(found[0][2:], 16)), token)
