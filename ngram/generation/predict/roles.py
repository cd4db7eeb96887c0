"""What part a token plays in a sentence, whichever tokenizer it came from."""

import regex

from ngram.corpus.sentences import ENDS
from ngram.tokens.spacing import EMPHASES
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, MARKERS
from ngram.tokens.words import UNSPACED, bare, is_punctuation
from ngram.tokens.writing.quotes import MARKS

# A WORD always begins a word. A PIECE, which is a letter or a subword, goes on with any before it.
# A MARK comes in pairs, a STOP ends a sentence, and a PAUSE is any other punctuation.
WORD, PIECE, SPACE, MARK, STOP, PAUSE, END = range(7)
ANY_ROLE = frozenset(range(END + 1))
_is_unspaced = regex.compile(UNSPACED, regex.VERSION1).match
# A view can bring any token, so the roles that are kept start afresh past this many.
_MOST_ROLES = 200_000


class Roles(dict[str, int]):
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self.has_word_tokens = tokenizer, tokenizer.has_word_tokens
        self.tokens_a_word = 1 if self.has_word_tokens else 1.5 if tokenizer.is_subword else 4
        """Roughly, and spaces aside."""

    def __missing__(self, token: str) -> int:
        if len(self) > _MOST_ROLES:
            self.clear()
        self[token] = role = self._role_of(token)
        return role

    def _role_of(self, token: str) -> int:
        tokenizer = self._tokenizer
        if token == MARKERS[EOS]:
            return END
        is_coded = tokenizer.is_subword and not token.isspace()
        surface = tokenizer.subwords.surface(token) if is_coded else token
        text = bare(surface.strip())
        if surface.isspace():
            return SPACE
        if not is_punctuation(text):
            is_whole = tokenizer.has_word_tokens or surface[:1] == " " or _is_unspaced(text)
            return WORD if is_whole else PIECE
        if text in "'’-" and surface == text and not tokenizer.has_word_tokens:
            return PIECE  # as in "don't" and "well-fed"
        if text in EMPHASES or text in MARKS or MARKS.issuperset(text):
            return MARK
        return PAUSE if set(text).isdisjoint(ENDS) else STOP
