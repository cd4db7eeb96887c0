"""What one request may ask for, and how it is refused."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ngram.io.json_text import as_json_text

HEAD_BYTES, BODY_BYTES, ANSWER_BYTES = 64 << 10, 256 << 10, 16 << 20
CHARACTERS = 20_000
"""In a text, and the number of tokens in a list."""
K, N, SENTENCES, WORDS = 100, 1_000, 100, 1_000
WORKERS, WAITING = 4, 64
"""For each of the two pools."""


@dataclass(frozen=True)
class RequestBudget:
    """The time and the memory of one request."""

    seconds: float
    megabytes: int


class Reply(NamedTuple):
    status: int
    body: bytes

    @classmethod
    def of(cls, status: int, content: dict[str, object]) -> "Reply":
        return cls(status, as_json_text(content).encode(errors="replace"))


class Refusal(Exception):
    """Its reply holds a message, and the arguments that the message is about."""

    def __init__(self, status: int, message: str, options: Iterable[str] = ()) -> None:
        self.reply = Reply.of(status, {"error": message, "options": list(options)})
