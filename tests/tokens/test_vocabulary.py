import random

import numpy as np
import pytest

from ngram.formats.model_file import words_array, words_from
from ngram.tokens.vocabulary import MARKERS, Numbering, choose_vocabulary

ALPHABETS = ["ab", "a\0", 'a \n\t\x1c"\\', "aÿĀя\ud800\uffff😀"]


def random_words(alphabet, how_many):
    rng = random.Random(alphabet.encode("utf-8", "surrogatepass"))
    return ["".join(rng.choices(alphabet, k=rng.randint(0, 13))) for _ in range(how_many)]


@pytest.mark.parametrize("alphabet", ALPHABETS)
def test_words_are_numbered_as_a_dict_would_number_them(alphabet):
    words, numbering = random_words(alphabet, 3_000), Numbering()
    expected = {word: i for i, word in enumerate(dict.fromkeys([*MARKERS, *words]))}
    for batch in words[:5], [], words[5:], [*MARKERS, *words]:
        assert numbering.of_many(batch).tolist() == [expected[word] for word in batch]
    assert numbering.words() == list(expected)


@pytest.mark.parametrize("alphabet", ALPHABETS)
def test_a_vocabulary_is_by_falling_count_and_then_by_code_point(alphabet):
    words = [*MARKERS, *dict.fromkeys(random_words(alphabet, 2_000))]
    counts = np.random.default_rng(0).integers(1, 5, len(words))
    vocabulary, columns = choose_vocabulary(words, counts, counts > 1)
    ranked = sorted(zip((-counts[3:]).tolist(), words[3:], strict=True))
    assert list(vocabulary) == [*MARKERS, *(word for count, word in ranked if count < -1)]
    assert columns.tolist() == [max(vocabulary.columns[word], 0) for word in words]


@pytest.mark.parametrize("how_many", [0, 1, 1 << 11, 5_000])
def test_any_number_of_words_comes_back_from_a_file(how_many):
    words = random_words(ALPHABETS[2], how_many)
    assert words_from(words_array(words)) == words
