"""Models of lists of counts, and the formats that those come in."""

import gzip
import random
from collections import Counter

import numpy as np
import pytest

import ngram
from tests.cli.running import run
from tests.oracle import random_corpus

LIST = {"the": 52000, "tide": 1400, "tin": 30, "low": 2100, "low tide": 1200, "the tin": 7}


def ngrams_of(corpus, order):
    padded = [["<s>", *sentence, "</s>"] for sentence in corpus]
    return Counter(
        tuple(s[i : i + k])
        for s in padded
        for k in range(1, order + 1)
        for i in range(len(s) - k + 1)
    )


def damaged_list(seed):
    """Cut off, with orders of different scales, and perhaps without markers or short n-grams."""
    rng, order = random.Random(seed), 1 + seed % 4
    scales = [rng.choice([0, 1, 1, 50, 10**9]) for _ in range(order - 1)] + [rng.choice([1, 999])]
    return {
        gram: count * scales[len(gram) - 1]
        for gram, count in ngrams_of(random_corpus(seed, "abcdefgh", 150), order).items()
        if count > 2 and scales[len(gram) - 1] and (seed % 3 or not {"<s>", "</s>"} & {*gram})
    }


def listed_in(model):
    found = (model.most_common(n, None) for n in range(1, model.order + 1))
    return {" ".join(gram): count for grams in found for gram, count in grams}


def from_file(folder, text, name="list.txt", **options):
    (folder / name).write_text(text, "utf-8")
    return ngram.from_counts(folder / name, **options)


@pytest.mark.parametrize("seed", range(24))
def test_every_context_sums_to_1_and_ranks_as_the_list_does(seed):
    listed = damaged_list(seed)
    model = ngram.from_counts(listed)
    words = [word for word in model.vocabulary if word not in ("<s>", "</s>")]
    assert all(model.count(list(gram)) == n for gram, n in listed.items() if gram != ("<s>",))
    pruned = model.pruned(min_counts=max(listed.values()) // 9 + 2)
    for context in {gram[:end] for gram in listed for end in (-1, None)} | {("zz",)}:
        if "</s>" in context or len(context) == model.order:
            continue
        given = {"context": [w for w in context if w != "<s>"], "bos": "<s>" in context}
        probs = model.distribution(**given)
        assert probs.sum() == pytest.approx(1, abs=1e-5)
        assert pruned.distribution(**given).sum() == pytest.approx(1, abs=1e-4)
        assert np.count_nonzero(probs) == len(probs) - 1
        counts = np.array([model.count([*context, word]) for word in words])
        own = probs[[model.vocabulary.index(word) for word in words]]
        assert (own[:, None] > own)[counts[:, None] > counts].all()


def test_unlisted_words_get_what_is_missing_of_a_count_unless_they_would_be_listed():
    words = {f"w{i}": 100 for i in range(99)}
    model = ngram.from_counts(words | {"a": 100, "a w0": 60, "w1 w2": 10})
    assert model.prob("w0", "a") == pytest.approx(0.99 * 60 / 100)
    model = ngram.from_counts({"a": 1000, "b": 100, "a b": 10})
    assert model.prob("a", "a") == pytest.approx(0.9 * model.prob("b", "a"))


@pytest.mark.parametrize("form", [[], ["--csv"], ["--json"]])
def test_all_the_counts_of_a_text_give_its_model(tmp_path, harbour, unseen, form):
    harbour.save(path := tmp_path / "m.ngram")
    for n in range(1, harbour.order + 1):
        printed = run("counts", str(path), "--all", "-n", str(n), *form).stdout
        (tmp_path / "lists").mkdir(exist_ok=True)
        (tmp_path / "lists" / str(n)).write_text(printed, "utf-8")
    run("from-counts", str(tmp_path / "lists"), "-o", str(path))
    model = ngram.load(path)
    assert model.score_many(unseen) == pytest.approx(harbour.score_many(unseen))
    assert ngram.merge([model, harbour]).count("the sea") == 2 * harbour.count("the sea")


@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("", "{} {}"),
        ("", "{}\t{}"),
        ("", "{} {:,}"),
        ("", "{}: {}"),
        ("", "{1:>7} {0}"),
        ("", "{1}\t{0}"),
        ("word,count\n", "{},{}"),
        ("word,2024\n", "{},{}"),
        ('Sea words\n"Keywords";"1999"\n', '"{}";{}'),
        ("Word ,2024\n", "{},{}"),
        ("2024\tPhrase\n", "{1}\t{0}"),
        ("0,1\n", "{},{}"),
        ("Sea words\n\nPhrase;Seen\n", '"{}";"{:,}";'),
        ("n,phrase\n", "{1}.0,{0}\n,"),
        ("Rank,Word,Freq\n", "1,{},{}"),
        ("", '{{"text": "{}", "count": {}}}'),
        ("", "{}\t1999\t{}\t2"),
        ("", "{}\t1999\t{}\t3\t2"),
        ("", "{}\t1999,{},2"),
    ],
)
def test_layouts(tmp_path, top, row):
    text = top + "".join(row.format(*each) + "\n" for each in LIST.items())
    assert listed_in(from_file(tmp_path, text)) == LIST


def test_a_first_count_may_look_like_a_year(tmp_path):
    assert listed_in(from_file(tmp_path, "the,2024\nword,1999\n")) == {"the": 2024, "word": 1999}


def test_a_total_is_no_phrase(tmp_path):
    text = "query,count\nlow\N{NO-BREAK SPACE}tide,5\ntotal,2\nTotal,7\n"
    assert listed_in(from_file(tmp_path, text)) == {"low tide": 5, "low": 5, "tide": 5, "total": 2}
    model = ngram.train(ngram.read(tmp_path / "list.txt", column="query"), counts="count")
    assert model.count("</s>") == 7


def test_tokens_stay_as_listed_and_repeats_add_up(tmp_path):
    text = (
        '<S> The\t9\n"\t8\n" the "\t2\n1999\t7\n,\t6\nthe\t5\nThe\t4\nand/or\t3\n<s> <s> the\t1\n'
    )
    (tmp_path / "a.gz").write_bytes(gzip.compress(text.encode()))
    model = ngram.from_counts([tmp_path / "a.gz"] * 2, lowercase=True)
    expected = {"<s> the": 18, '"': 16, '" the "': 4, "1999": 14, ",": 12, "the": 18, "and/or": 6}
    assert listed_in(model) == expected | {'" the': 4, 'the "': 4}


def test_google_books_years_add_up_and_tags_count_once(tmp_path):
    rows = {
        "tide": (30, 12),
        "tide_NOUN": (29, 12),
        "ebb_NOUN": (5, 1),
        "ebb_VERB": (2, 1),
        "_NOUN_": (900, 900),
        "_START_ tide": (3, 1),
        "_START_ tide_NOUN": (3, 1),
        "tide _VERB_": (8, 8),
        "ebb tide_NOUN": (2, 2),
        "ebb tide": (2, 2),
        "tide=>ebb": (2, 2),
    }
    for row in "{0}\t1990\t{1}\t1\n{0}\t1991\t{2}\t1\n", "{}\t1990,{},1\t1991,{},1\n":
        model = from_file(tmp_path, "".join(row.format(gram, *n) for gram, n in rows.items()))
        assert listed_in(model) == {"tide": 42, "ebb": 9, "<s> tide": 4, "ebb tide": 4}


def test_a_keyboard_dictionary(tmp_path):
    model = from_file(
        tmp_path,
        """# Harbour words
dictionary=main:en,locale=en,description=Harbour,date=1,version=1
 word=dock,f=200,flags=,originalFreq=9
  bigram=dues,f=2
  bigram=drat,f=250
  bigram=dory,f=1
 word=deck,f=190
  shortcut=decking,f=14
 word=dory,f=2
 word=dues,f=1
 word=darn,f=0
 word=drat,f=220,possibly_offensive=true
  bigram=dock,f=200
 word=dont,f=230,not_a_word=true
  shortcut=don't,f=whitelist
""",
    )
    assert model.suggest("d", 9) == ["dock", "deck", "dory", "dues"]
    assert model.suggest("dock d", 9) == ["dues", "dory", "dock", "deck"]
    assert model.prob("dock") / model.prob("deck") == pytest.approx(1.15**10, rel=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("the 9\nof 8\ntide\nlow 3\n", "line 3, 'tide'"),
        ("word,count\nthe,n/a\nof,8\ntin,3\n", "line 2, 'the,n/a'"),
        ("the 0.5\nof 0.25\n", "line 1.*whole number"),
        ("the;1.200\nof;900\n", "line 1.*whole number"),
        ("the,-3\nof,9\ntin,2\n", "line 1.*whole number"),
        ("1\tthe\t90\n2\tof\t80\n3\ttin\t7\n", "give both column and count_column"),
        ("1 the 90\n2 of 80\n3 tin 7\n", "give both column and count_column"),
        ("the 90 4\nof 80 4\ntin 7 1\n", "give both column and count_column"),
        ("word,rank\n" + "".join(f"w{i}x,{i}\n" for i in range(1, 30)), "ranks"),
        ("It rained.\nWe stayed in.\n", "a phrase and a count"),
        (" word=dock,f=200\n word=deck,f=900\n", "line 2.*0 to 255"),
        ("Wort;2024\nder;9000\ndie;8000\nund;700\nvon;60\n", "'Wort;2024', which may be a header"),
        ("the 0\n", "nothing to count"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(ngram.NgramError, match=message):
        from_file(tmp_path, text)


def test_columns_may_be_named_and_json_may_be_one_mapping(tmp_path):
    model = from_file(tmp_path, "1\tthe\t90\n2\tof\t80\n", column="2", count_column="3")
    assert listed_in(model) == {"the": 90, "of": 80}
    for text in '{"the": 90, "of": 80}', '{\n "the": 90,\n "of": 80\n}\n':
        assert listed_in(from_file(tmp_path, text, "a.json")) == {"the": 90, "of": 80}


@pytest.mark.parametrize("text", ["the 90\nof 80\ntin 7\n", "word=a,f=9\nword=b,f=8\nword=c,f=7\n"])
def test_as_text_a_list_is_refused_with_the_remedy(tmp_path, text):
    (tmp_path / "list").write_text(text)
    with pytest.raises(ngram.NgramError, match="from_counts"):
        ngram.train(ngram.read(tmp_path / "list"))


def test_it_does_all_that_makes_sense(tmp_path, harbour):
    model = ngram.from_counts(LIST)
    model.save(tmp_path / "m.ngram")
    model.save(tmp_path / "m.arpa")
    copies = ngram.load(tmp_path / "m.ngram"), ngram.load(tmp_path / "m.arpa"), model.compact()
    for each in model, *copies, model.adaptive(), model.pruned(min_counts=9):
        assert each.suggest("low t") == ["tide", "the", "tin"]
        assert each.score("low tide") == pytest.approx(model.score("low tide"), abs=0.1)
        assert each.fill("low ___", 1)[0].text == "low tide"
        assert all(set(text.split()) <= {*LIST} for text in each.sample(3, seed=1, max_words=9))
    assert [each.text for each in model.complete("at low t")] == [
        "at low tide",
        "at low the",
        "at low tin",
    ]
    assert ngram.mix([model, harbour]).distribution("low").sum() == pytest.approx(1, abs=1e-4)
    assert ngram.from_counts({"tide": 99, "tin": 1}).continuation("ti") == "de"
    for call in model.smoothed, lambda: model.updated(["a"]), lambda: ngram.merge([model, model]):
        with pytest.raises(ngram.NgramError, match="came from a list"):
            call()


@pytest.mark.parametrize("title", ["Top words 2024", "# tide list 1998\n# version 3"])
def test_a_title_may_end_with_a_number(tmp_path, title):
    (path := tmp_path / "list.txt").write_text(f"{title}\nthe 900\ntide 3\n")
    assert ngram.from_counts(path).most_common(1, None) == [(("the",), 900), (("tide",), 3)]
    path.write_text("low tide 2024\nthe tide 900\ntide 3\n")
    assert ngram.from_counts(path).count("low tide") == 2024
