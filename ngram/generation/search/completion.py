"""What `complete` and `fill` return."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Completion:
    """A whole sentence, and the natural log-probability of what was added to it.

    From `fill`, `logprob` is the score of the whole sentence: see docs/guide/blanks.md.
    """

    text: str
    tokens: list[str]
    logprob: float
    added: str = ""
    """What follows the prompt in `text`. From `fill`, the words that were put in."""

    def __str__(self) -> str:
        return self.text
