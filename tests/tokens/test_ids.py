import random
import re

import numpy as np
import pytest

from ngram.tokens.ids import Encoder
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import BOS, END, EOS, MARKERS, Pieces, Vocabulary, from_lines


def random_lines(rng, alphabet, lines):
    return ["".join(rng.choices(alphabet, k=rng.choice([0, 1, 9, 60, 700]))) for _ in range(lines)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("alphabet", ["ab \t", "a" * 20 + "b\0 ", "abcdefgé語\x1f\x0e\x08 \r\v"])
def test_pieces_keep_their_numbers_as_the_table_grows(seed, alphabet):
    rng, table, known = random.Random(seed), Pieces(), {}
    for _ in range(4):
        lines, before = random_lines(rng, alphabet, 100), len(known)
        expected = []
        for line in lines:
            expected += [known.setdefault(p, len(known)) for p in re.findall(r"\S+", line, re.A)]
            expected.append(END)
        numbers, new = table.number("\n".join([*lines, ""]).encode())
        assert numbers.tolist() == expected
        assert from_lines(new) == list(known)[before:]


def test_long_pieces_with_one_hash_stay_apart():
    # Trailing NULs add nothing to the hash.
    numbers, _ = Pieces().number(b"abcdefghijkl\0 abcdefghijkl abcdefghijkl\0\0 abcdefghijkl\n")
    assert numbers.tolist() == [0, 1, 2, 1, END]


@pytest.mark.parametrize("limit", [0, 1 << 30])
@pytest.mark.parametrize(
    "tokenizer",
    [Tokenizer(), Tokenizer("whitespace", lowercase=True), Tokenizer(punctuation=False)],
    ids=repr,
)
def test_an_encoder_agrees_with_its_tokenizer_block_after_block(tokenizer, limit, monkeypatch):
    monkeypatch.setattr("ngram.tokens.ids.CACHE_BYTES", limit)
    rng = random.Random(1)
    columns = Vocabulary([*MARKERS, "a", "A", "aa", ",", "é", "a'a", "ก", " "]).columns
    encoder = Encoder(tokenizer, columns)
    for _ in range(3):
        lines = random_lines(rng, "aaAéกา,'  \n", 30)
        framed = [[BOS, *(columns[t] for t in tokenizer.tokens(line)), EOS] for line in lines]
        stream = encoder.encode(lines)
        assert [part.tolist() for part in np.split(stream.ids, stream.offsets[1:-1])] == framed


@pytest.mark.parametrize("alphabet", ["ab", "abé \t\n\ud800"])
def test_many_words_at_once_have_the_columns_they_have_singly(alphabet):
    rng = random.Random(1)
    words = ["".join(rng.choices(alphabet, k=rng.randrange(1, 15))) for _ in range(3_000)]
    columns = Vocabulary([*MARKERS, *dict.fromkeys(words[:1_000])]).columns
    assert columns.of_many(words).tolist() == [columns[word] for word in words]
