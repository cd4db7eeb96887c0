"""What users pass by mistake is either understood or refused."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import ngram

TEXTS = ["The keeper lit the lamp.", "The sea was calm. He slept."]


def test_names_of_files_are_no_corpus(tmp_path, harbour, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my notes").write_text("Some words")
    for names in ["my notes"], [tmp_path / "my notes"], ["absent.txt", "old/b.jsonl.gz"]:
        for call in ngram.train, harbour.updated, harbour.evaluate:
            with pytest.raises(ngram.NgramError, match=r"ngram\.read\(\*names\)"):
                call(names)
    assert "Open" in ngram.train(["notes.txt", "Open notes.txt"]).vocabulary


@pytest.mark.parametrize("tokenizer", ["words", "chars", "nltk"])
@pytest.mark.parametrize("form", ["<s> {} </s>", "<s> <s> {} </s>", "<s>{}</s>", "{} </s>"])
@pytest.mark.parametrize("copies", [1, 9])
def test_a_textbooks_markers_are_markers(tokenizer, form, copies):
    plain = ["I am Sam", "Sam I am."] * copies
    marked = list(map(form.format, plain))
    model, expected = (ngram.train(text, 2, tokenizer=tokenizer) for text in (marked, plain))
    assert list(model.vocabulary) == list(expected.vocabulary)
    assert model.score_many(marked, threads=1) == approx(expected.score_many(plain))
    assert model.score("<s> I am </s>", bos=False, eos=False) == approx(expected.score("I am"))


def test_markers_in_a_file_are_markers_but_struck_text_is_not(tmp_path):
    (tmp_path / "a").write_text("<s> I am Sam </s>\n<s> Sam I am </s>\n")
    model = ngram.train(ngram.read(tmp_path / "a"))
    assert list(model.vocabulary)[3:] == ["I", "Sam", "am"]
    assert "</s>" not in model.tokenizer.tokens("<s>old</s> new")


@pytest.mark.parametrize("table", [dict, pd.DataFrame])
def test_a_view_does_not_learn_the_names_of_columns(harbour, table):
    view = harbour.adaptive()
    with pytest.raises(ngram.NgramError, match="column"):
        view.observe(table({"remark": ["The quokka ate."]}))
    view.observe(pd.Series(["The quokka ate."]))
    assert view.vocabulary[len(harbour.vocabulary) :] == ["quokka", "ate"]


def test_an_array_of_one_column_is_that_column(harbour):
    frame = pd.DataFrame({"text": TEXTS, "title": ["A lamp", "The sea"]})
    column = frame[["text"]].to_numpy()
    assert list(harbour.score_documents(column).tokens) == [7, 10]
    assert ngram.classify({"en": harbour}, column) == ngram.classify({"en": harbour}, TEXTS)
    for call in harbour.score_documents, lambda texts: ngram.classify({"en": harbour}, texts):
        with pytest.raises(ngram.NgramError, match="pass a column"):
            call(frame.to_numpy())
    assert harbour.score_many(np.array([["The", "sea"]])) == approx([harbour.score("The sea")])


@pytest.mark.parametrize("name", ["m.json", "m.TXT", "m.csv"])
def test_a_model_is_not_saved_under_another_formats_name(harbour, tmp_path, name):
    with pytest.raises(ngram.NgramError, match=r"\.ngram.*\.arpa"):
        harbour.save(tmp_path / name)
    assert not list(tmp_path.iterdir())
