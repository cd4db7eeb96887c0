"""Turning walks into text, and throwing away those that break a condition on the text."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise

from ngram.errors import NgramError, option
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.prompt import Prompt
from ngram.generation.sample.sources import Request, WalkSource
from ngram.runtime.arrays import Int32s, Int64s
from ngram.tokens.detokenizer import may_drop

# Draws in a row that may be too long for max_chars, or copies, before `sample` gives up.
MAX_TRIES = 10_000
_NOT_MET = f"was not met in {MAX_TRIES:,} tries"


def sample(
    model: BackoffPredictor,
    source: WalkSource,
    request: Request,
    n: int,
    max_chars: int | None,
    novel: bool,
) -> list[str]:
    prompt, contents = request.prompt, model.contents
    if max_chars is not None and len(prompt.write(prompt.tokens).rstrip()) > max_chars:
        raise NgramError(
            f"the prompt alone is longer than {option('max_chars')} of {max_chars}; raise it"
        )
    required = request.conditions.contains
    fragile = [phrase[0] for phrase in required if may_drop(contents.tokenizer, phrase[0])]
    texts: list[str] = []
    if max_chars is None and not novel and not fragile:
        while len(texts) < n:
            words, offsets, _ = source.walks(n - len(texts))
            texts += islice(_written(model, prompt, words, offsets), n - len(texts))
        return texts

    def fault(text: str, words: Int32s) -> str | None:
        if max_chars is not None and len(text) > max_chars:
            return (
                f"{option('max_chars')} of {max_chars} {_NOT_MET}; raise it, or set "
                f"{option('max_words')} too"
            )
        if not all(mark in text for mark in fragile):
            return (
                f"{option('contains')} {_NOT_MET}, as its mark was always a stray; ask for a word"
            )
        if novel and contents.is_copy(prompt.tokens + model.vocabulary.spell(words)):
            return (
                f"{option('novel')} {_NOT_MET}; train at a lower order or on more text, or use "
                + option("smoothed", True)
            )
        return None

    faults: Counter[str] = Counter()
    while len(texts) < n:
        if faults.total() >= MAX_TRIES:
            raise NgramError(faults.most_common(1)[0][0])
        words, offsets, _ = source.walks(max(n - len(texts), faults.total()))
        written = _written(model, prompt, words, offsets)
        for text, (start, stop) in zip(written, pairwise(offsets.tolist()), strict=True):
            if message := fault(text, words[start:stop]):
                faults[message] += 1
            elif len(texts) < n:
                texts.append(text)
                faults.clear()
            else:
                break
    return texts


def _written(
    model: BackoffPredictor, prompt: Prompt, words: Int32s, offsets: Int64s
) -> Iterable[str]:
    if not prompt.tokens:
        return model.typesetter.texts(words, offsets)
    spelled = model.vocabulary.spell(words)
    spans = pairwise(offsets.tolist())
    return (prompt.write(prompt.tokens + spelled[start:stop]) for start, stop in spans)
