"""The start of a sentence, as the user gave it."""

from ngram.corpus.text import Text
from ngram.scoring.scores import context_state
from ngram.store.contents import Contents
from ngram.tokens.detokenizer import detokenize
from ngram.tokens.vocabulary import without_markers


class Prompt:
    def __init__(self, model: Contents, text: Text, bos: bool = True) -> None:
        self._tokenizer, self.bos = model.tokenizer, bos
        tokens = model.tokenizer.tokens(text)
        self.tokens = without_markers(tokens)
        self.state = context_state(model, self.tokens, bos)
        self._typed = text if isinstance(text, str) and tokens == self.tokens else None

    def write(self, tokens: list[str]) -> str:
        """The text of a sentence that begins with the prompt's tokens."""
        return detokenize(self._tokenizer, tokens, len(self.tokens), self._typed)
