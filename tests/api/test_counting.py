import csv

import pytest
from pytest import approx

import ngram
from tests.cli.running import records, run
from tests.oracle import pair, random_corpus


@pytest.mark.parametrize("order", [1, 3])
def test_counts_match_the_oracle(order, small_chunks):
    model, oracle = pair(random_corpus(1, "abcde,"), order)
    for gram, count in oracle.counts.items():
        assert model.count(gram) == model.count(" ".join(gram)) == count
    for n in range(1, order + 1):
        grams = sorted(
            (pair for pair in oracle.counts.items() if len(pair[0]) == n),
            key=lambda pair: (-pair[1], [oracle.vocabulary.index(word) for word in pair[0]]),
        )
        worded = [pair for pair in grams if all(map(str.isalpha, pair[0]))]
        for k in 0, 1, 3, 1000, None:
            assert model.most_common(n, k) == grams[:k]
            assert model.most_common(n, k, words_only=True) == worded[:k]


def test_a_phrase_is_tokenised_as_the_text_was():
    model = ngram.train(["I am Sam!", "Sam, I am.", "I do not like ham!"], lowercase=True)
    counts = {"I am": 2, "<s> I": 2, "<s>": 3, "</s>": 3, "!": 2, "ham! </s>": 1, "Sam, I": 1}
    counts |= {"eggs": 0, "eggs am": 0, "am I": 0, "</s> <s>": 0}
    assert {phrase: model.count(phrase) for phrase in counts} == counts
    assert ngram.train(["abab"], tokenizer="chars").count("<s>ab") == 1


def test_an_unknown_word_does_not_take_the_count_of_unk(pets):
    model = ngram.train(pets, min_count=2)
    assert (model.count("quokkas"), model.count("<unk>")) == (0, 4)


def test_what_was_not_counted_is_refused(harbour):
    for call in lambda: harbour.count("a b c d"), lambda: harbour.most_common(4):
        with pytest.raises(ngram.NgramError, match="order=4"):
            call()
    with pytest.raises(ngram.NgramError, match="no tokens"):
        harbour.count("")
    with pytest.raises(ngram.NgramError, match="needs counts"):
        harbour.pruned(min_counts=2).count("the")


@pytest.mark.parametrize("order", [2, 3])
def test_a_table_has_first_words_as_rows(pets, order):
    pandas = pytest.importorskip("pandas")
    model = ngram.train(pets, order, smoothing="mle")
    frame = pandas.DataFrame(model.table(["<s>", "i", "like", "tea"]))
    assert list(frame.index) == list(frame.columns) == ["<s>", "i", "like", "tea"]
    assert (frame.loc["i", "like"], frame.loc["<s>", "i"], frame.to_numpy().sum()) == (2, 3, 5)
    table = model.table("<s> i like", probabilities=True)
    assert [table["i", "like"], table["like", "i"], table["<s>", "i"]] == approx([2 / 3, 0, 1])


def test_a_table_of_probabilities_is_the_models_own(harbour):
    table = harbour.table(["the", "sea", "yak"], probabilities=True)
    for first, second in ("the", "sea"), ("yak", "the"), ("sea", "yak"):
        assert table[first, second] == approx(harbour.prob(second, [first], bos=False))


def test_words_stay_text_in_a_page_and_a_spreadsheet(tmp_path):
    model = ngram.train(["=1+1 <b>", "=1+1 a,b"], tokenizer="whitespace")
    assert "<b>" not in model.table(["<b>"])._repr_html_()
    model.save(path := str(tmp_path / "m.ngram"))
    rows = list(csv.reader(run("counts", path, "--all", "--csv").stdout.splitlines()))
    assert rows == [["ngram", "count"], ["</s>", "2"], ["'=1+1", "2"], ["<b>", "1"], ["a,b", "1"]]


def test_the_command(pets, tmp_path):
    ngram.train(pets, 3).save(path := str(tmp_path / "m.ngram"))
    assert run("counts", path, "-n", "2", "-k", "2").stdout == "3\t<s> i\n2\ti like\n"
    assert records("counts", path, "i like") == [{"ngram": "i like", "count": 2}]
    assert (
        run("counts", path, "--table", "i", "like", "--csv").stdout == ",i,like\ni,0,2\nlike,0,0\n"
    )
    assert records("counts", path, "--table", "i like")[1] == {"tokens": ["i", "like"], "count": 2}
    assert "--order 4" in run("counts", path, "-n", "4", fails=True).output
