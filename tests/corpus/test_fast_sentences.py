import random

import pytest

from ngram.corpus.fast_sentences import sentence_lines
from ngram.corpus.reading import sentences_in
from ngram.corpus.sentences import ENDS, Usage, split_text

WORDS = (
    "Mr MRS approx Sept sept Ph.D No fig I J z p B it It harbour The the Mai 1 12 345 é É ſt 来 😀"
)
FRAGMENTS = [
    *WORDS.split(),
    *["E\u0301", "dem ", " 18. ", "tél", "kv"],
    *ENDS,
    *"\"'”’“‘»«()[]}_*,:;-—」\t\f\x1c\x85\xa0\u202f\u3000",
    *["--", "\n\n", ". ", ". The", "-\n"] * 3,
    *[" ", ".", "\n"] * 12,
]


@pytest.mark.parametrize("split", ["prose", "paragraphs"])
def test_the_kernels_split_as_the_rules_do(split):
    rng = random.Random(0)
    for _ in range(10_000):
        text = "".join(rng.choices(FRAGMENTS, k=rng.randrange(40))) + "\n"
        usage = Usage(text) if rng.random() < 0.5 else None
        found = sentence_lines(text.encode(), split == "prose", usage)
        assert found.endswith(b"\n")
        assert sentences_in(found) == list(split_text(text, split, usage)), repr(text)
