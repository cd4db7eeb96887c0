"""Known words to take the place of a context's unknown ones.

After an unknown word a model has no context at all, and would go on with "the" or a comma. After
a word of the same kind it goes on much as it should.
"""

import re

from ngram.generation.predict.alphabet import columns_starting, loose
from ngram.generation.predictor import Predictor
from ngram.tokens.vocabulary import EOS

# How many of the likeliest words in its place are compared with an unknown one.
_CANDIDATES = 300
# The commonest words are mostly grammar, which an unknown word is not.
_GRAMMAR_SHARE, _MOST_GRAMMAR = 20, 150
# Letters at the end of a word that tell its kind, as -ing and -ly do.
_SUFFIXES = 2, 3
_OTHER_CLOSING_QUOTE = {'"': "”", "”": '"'}
_OPENS_SPEECH = re.compile(r"[,:]\s[\"'“‘]").fullmatch


def from_opening_quote(predictor: Predictor, tokens: list[str], text: str) -> list[str]:
    """The context for `text`, which is only its last quote if that opens a speech.

    A model has one token for both ends of a speech, and after a comma expects the closing one.
    """
    if not (predictor.contents.tokenizer.has_word_tokens and _OPENS_SPEECH(text[-3:])):
        return tokens
    return [quote for quote in tokens[-1:] if quote in predictor.vocabulary]


def respelled(predictor: Predictor, tokens: list[str], bos: bool) -> list[str]:
    """The context, with words that the model knows in another case or with accents so spelled."""
    contents, columns = predictor.contents, predictor.columns
    if not contents.tokenizer.has_word_tokens:
        return tokens
    tokens = tokens.copy()
    for i in _last_places(predictor, tokens):
        word = tokens[i]
        if columns[word] <= EOS and any(map(str.isalpha, word)):
            stem = word.removesuffix(".")  # books differ on "Mr." and "Mr"
            alike = map(predictor.word, columns_starting(contents, stem, True)[:_CANDIDATES])
            tokens[i] = next((each for each in alike if loose(each) == loose(stem)), word)
    if bos and 0 in _last_places(predictor, tokens):
        # People often begin without a capital.
        start, forms = predictor.start(""), (tokens[0], tokens[0][:1].title() + tokens[0][1:])
        known = [form for form in dict.fromkeys(forms) if columns[form] > EOS]
        if len(known) > 1:
            tokens[0] = max(known, key=lambda form: predictor.advance(start, columns[form])[0])
    return tokens


def with_stand_ins(predictor: Predictor, tokens: list[str], bos: bool) -> list[str]:
    """`respelled`, and with a guess for each word that is still unknown, and no unknown symbols."""
    contents, tokens = predictor.contents, respelled(predictor, tokens, bos)
    if contents.vocabulary.folded or not contents.tokenizer.has_word_tokens:
        return tokens  # the model has learned what follows <unk>, or has no words to guess
    if len(tokens) > 1 and tokens[-1] not in predictor.vocabulary:
        tokens[-1] = _OTHER_CLOSING_QUOTE.get(tokens[-1], tokens[-1])
    tokens = [t for t in tokens if predictor.columns[t] > EOS or any(map(str.isalnum, t))]
    for i in _last_places(predictor, tokens):
        if predictor.columns[tokens[i]] <= EOS:
            tokens[i] = _stand_in(predictor, predictor.start(tokens[:i], bos), tokens[i])
    return tokens


def _last_places(predictor: Predictor, tokens: list[str]) -> range:
    return range(max(len(tokens) - predictor.contents.tables.trie.order + 1, 0), len(tokens))


def _stand_in(predictor: Predictor, state: int, unknown: str) -> str:
    """The likeliest word of the same shape and the most alike ending, or else the word itself."""
    grammar = min(len(predictor.contents.vocabulary) // _GRAMMAR_SHARE, _MOST_GRAMMAR)
    shape, best, most_shared = _shape(unknown), unknown, -1
    for column, _ in predictor.ranking(state)(_CANDIDATES, "", True):
        word = predictor.word(column)
        if _shape(word) != shape:
            continue
        if word[0].isupper():
            # A name is never seen in lower case. "Mr." and "I'm" are not either.
            if (
                len(word) > 3
                and word.replace("'s", "").isalpha()
                and word.lower() not in predictor.vocabulary
            ):
                return word
        elif column > grammar and word.endswith("s") == unknown.endswith("s"):
            shared = sum(word.endswith(unknown[-size:]) for size in _SUFFIXES)
            if shared > most_shared:
                best, most_shared = word, shared
    return best


def _shape(word: str) -> tuple[bool, bool, bool]:
    return word[0].isupper(), word[0].isdigit(), word.endswith(("'s", "’s"))
