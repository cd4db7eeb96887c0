import random

import pytest

from ngram.corpus.abbreviations import learn_usage
from ngram.corpus.fast_sentences import sentence_lines
from ngram.corpus.reading import sentences_in
from ngram.corpus.sentences import ENDS, SPLITTERS

WORDS = (
    "Mr MRS approx Sept sept Ph.D No fig I J z p B it It harbour The the Mai 1 12 345 é É ſt 来 😀"
)
FRAGMENTS = [
    *WORDS.split(),
    "E\u0301",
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
        found = sentence_lines(text.encode(), split == "prose", learn_usage(text))
        assert found.endswith(b"\n")
        assert sentences_in(found) == list(SPLITTERS[split](text)), repr(text)
