"""The start of a sentence, as the user gave it."""

from ngram.corpus.text import Text
from ngram.generation.backoff import BackoffPredictor
from ngram.tokens.detokenizer import detokenize
from ngram.tokens.vocabulary import without_markers


class Prompt:
    def __init__(self, model: BackoffPredictor, text: Text, bos: bool = True) -> None:
        self._tokenizer, self.bos = model.contents.tokenizer, bos
        tokens = self._tokenizer.tokens(text)
        self.tokens = without_markers(tokens)
        self.state = model.start(self.tokens or "", bos)
        self._typed = text if isinstance(text, str) and tokens == self.tokens else None

    def write(self, tokens: list[str]) -> str:
        """The text of a sentence that begins with the prompt's tokens."""
        return detokenize(self._tokenizer, tokens, len(self.tokens), self._typed)
