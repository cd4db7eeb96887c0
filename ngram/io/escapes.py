"""Showing users' text so that a terminal or a spreadsheet takes none of it for a command."""

import re

# Control characters other than tab and line feed.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
# A cell that a spreadsheet would work out: any after "=", and a call, link or sum after + - or @.
_FORMULA = re.compile(r"\s*(?:=.|[-+@](?:.*?(?:\w\s*\(|\|)|\S*?[^\seE][-+*/^&!]\w))", re.DOTALL)
# Persian, the Indic scripts and emoji are spelled with these.
_JOINERS = "\u200c\u200d"


def printable(label: str) -> str:
    r"""Return a token or a name on one line, with an escape for each character that does not show.

    >>> print(printable("a\tb\x1b[31m"))
    a\tb\x1b[31m
    """
    if label.isprintable():
        return label
    return "".join(c if c.isprintable() or c in _JOINERS else repr(c)[1:-1] for c in label)


def without_controls(text: str) -> str:
    r"""Return running text with its control characters escaped. Tabs and line feeds stay.

    >>> without_controls("a\tb\x1b[31m")
    'a\tb\\u001b[31m'
    """
    return text if text.isprintable() else _CONTROL.sub(_escape, text)


def as_cell(text: str) -> str:
    """Return text for a CSV file, with an apostrophe in front if it would be run as a formula.

    >>> [as_cell(text) for text in ("=1+1", "@SUM(A1)", "-1e-5", "@ann hello", "=")]
    ["'=1+1", "'@SUM(A1)", '-1e-5', '@ann hello', '=']
    """
    return f"'{text}" if _FORMULA.match(text) else text


def _escape(found: re.Match[str]) -> str:
    r"""JSON spells a control character \u009b, so a line of JSON is still the same value."""
    return f"\\u{ord(found[0]):04x}"
