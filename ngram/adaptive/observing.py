"""Showing text to a view, in whatever form and in however many parts it comes."""

from collections.abc import Iterable
from typing import Any

from ngram.adaptive.adapting import Adapting, ViewMemory
from ngram.adaptive.privacy import without_secrets, without_word
from ngram.corpus.blocks import checked_sentences
from ngram.corpus.reading import Corpus
from ngram.corpus.sentences import SPLITTERS, is_finished
from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.predictor import Predictor
from ngram.tokens.ids import batches
from ngram.tokens.vocabulary import MARKERS, UNK, without_markers


class Observer:
    def __init__(self, view: Adapting, unfinished: int | None) -> None:
        self.view, self._tokenizer = view, view.contents.tokenizer
        self.unfinished = unfinished
        """The state inside a sentence that has been left open."""

    def observe(self, text: Text | Iterable[Text], eos: bool) -> None:
        last: Text | None = None
        begun = [] if self.unfinished is None else self.view.last_words(self.unfinished)
        parts = batches(self._sentences(text), self._tokenizer)
        for batch in self.view.contents.checking_file(parts):
            safe = without_secrets(self.view, batch, " ".join([*begun, ""]) if last is None else "")
            *whole, last = safe if last is None else [last, *safe]
            self._finish(whole)
        self.view.contents.check_file()
        if eos:
            self._finish([last or []])
        else:
            self._extend(last or [])

    def moved_to(self, model: Predictor) -> tuple[ViewMemory, int | None]:
        """What has been learned, and the unfinished state, for a view of another model."""
        return self._carried_to(self.view.moved_to(model), set())

    def forgetting(self, word: str) -> tuple[ViewMemory, int | None]:
        """The same, for a view of this model that has not seen the word."""
        memory, tokens = without_word(self.view, word)
        return self._carried_to(Adapting(self.view.inner, memory), tokens)

    def _carried_to(self, view: Adapting, forgotten: set[str]) -> tuple[ViewMemory, int | None]:
        if self.unfinished is None:
            return view.memory, None
        last = self.view.last_words(self.unfinished)
        context = [MARKERS[UNK] if token in forgotten else token for token in last]
        return view.memory, view.start(context, bos=False)

    def _sentences(self, text: Text | Iterable[Text]) -> Iterable[Text]:
        if isinstance(text, Corpus):  # as `train` reads it
            return text.sentences(self._tokenizer.auto_split)
        if isinstance(text, str):
            return SPLITTERS[self._tokenizer.typed_split](text)
        if isinstance(text, bytes) or not isinstance(text, Iterable):
            raise NgramError(f"observe takes a string, tokens or sentences, not {text!r:.60}")
        items: list[Any] = list(text if isinstance(text, list) else checked_sentences(text))
        are_tokens = all(map(self._is_token, items))
        # Under `whitespace`, "Hello!" could be a token, but not every token ends a sentence.
        if are_tokens and len(items) > 1 and all(_has_letters(i) and is_finished(i) for i in items):
            return items
        return [items] if are_tokens else items

    def _is_token(self, item: object) -> bool:
        """A token is known, or is one that the tokenizer would not split."""
        if not isinstance(item, str):
            return False
        if item in self.view.contents.vocabulary:
            return True
        # Splitting a subword again, or a symbol with its spacing, would not give it back.
        may_be_split = not self._tokenizer.is_subword and _has_letters(item)
        return len(self._tokenizer.tokens(item) if may_be_split else item.split()) < 2

    def _finish(self, sentences: list[Text]) -> None:
        if sentences and self.unfinished is not None:
            self._extend(sentences.pop(0))
            self.view.finish(self.unfinished)
            self.unfinished = None
        if sentences:
            self.view.learn(sentences)

    def _extend(self, text: Text) -> None:
        for word in without_markers(self._tokenizer.tokens(text)):
            state = self.view.start(()) if self.unfinished is None else self.unfinished
            self.unfinished = self.view.read(state, word)


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))
