"""What `complete` and `fill` return."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Completion:
    """A whole sentence, and the natural log-probability of what was added to it.

    From `fill`, `logprob` is the score of the whole sentence.
    """

    text: str
    tokens: list[str]
    logprob: float
    added: str = ""
    """What follows the prompt in `text`. From `fill`, the words that were put in."""
    affinity: float = 0.0
    """From `fill` on an ensemble: how well those words go with the rest of the sentence. Fillings
    are ranked by `logprob + affinity`."""

    def __str__(self) -> str:
        return self.text
