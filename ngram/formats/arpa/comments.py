"""What ARPA cannot say, as comments above \\data\\, which other toolkits pass over."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from ngram.errors import whole_number
from ngram.formats.settings import tokenizer_from, tokenizer_settings
from ngram.store.trie import MAX_ORDER
from ngram.tokens.tokenizer import Tokenizer

SETTINGS = "# ngram settings: "
_ESCAPED = r"# ngram: \uXXXX in a token is the character with that code"
_UNNORMALISED = "# ngram: stupid-backoff scores, which are not probabilities"
# A subword tokenizer takes megabytes, and other toolkits read a line into a buffer of fixed size.
_LINE = 900

DEFAULT_TOKENIZER = Tokenizer("whitespace")


class Comments(NamedTuple):
    """With these defaults there are none, and the file begins with \\data\\."""

    is_escaped: bool = False
    is_stupid_backoff: bool = False
    tokenizer: Tokenizer | None = None
    folded: int = 0
    charged_order: int = 0
    """The order of a stupid back-off model whose probabilities include its steps down."""
    blocklist: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        lines = [_ESCAPED] if self.is_escaped else []
        if self.is_stupid_backoff:
            lines.append(_UNNORMALISED)
        settings: dict[str, object] = {}
        if self.tokenizer not in (None, DEFAULT_TOKENIZER):
            settings["tokenizer"] = tokenizer_settings(self.tokenizer)
        if self.folded > 1:  # one word takes all of <unk> anyway
            settings["folded"] = self.folded
        if self.charged_order:
            settings["charged_order"] = self.charged_order
        if self.blocklist:
            settings["blocklist"] = self.blocklist
        if settings:
            # With no spaces, none can be lost at the end of a line.
            text = json.dumps(settings, separators=(",", ":")).replace(" ", r"\u0020")
            lines += (SETTINGS + text[i : i + _LINE] for i in range(0, len(text), _LINE))
        return lines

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
