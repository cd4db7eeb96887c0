"""What `complete` and `fill` return."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Completion:
    """A whole sentence, and the natural log-probability that it was ranked by."""

    text: str
    tokens: list[str]
    logprob: float

    def __str__(self) -> str:
        return self.text
