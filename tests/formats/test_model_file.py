import os
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import ngram
from ngram.formats.container import Container, write_container
from tests.formats import model_fuzzer


@pytest.fixture
def saved(pets, tmp_path):
    ngram.train(pets).save(path := tmp_path / "pets.ngram")
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"order": 1},
        {"order": 40, "smoothing": "mle"},
        {"epsilon": "auto", "lowercase": True, "punctuation": False, "min_count": 3},
        {"tokenizer": "chars"},
    ],
)
def test_a_model_comes_back_whole(story, tmp_path, options):
    model = ngram.train([*story[:50], ["a\nb", "\0", "\ud800", "é"] * 3], **options)
    model.save(tmp_path / "m")
    loaded = ngram.load(tmp_path / "m")
    assert (loaded.vocabulary, loaded.tokenizer) == (model.vocabulary, model.tokenizer)
    assert loaded.smoothing == model.smoothing
    assert loaded.score_many(story).tolist() == model.score_many(story).tolist()
    assert loaded.sample(9, seed=0) == model.sample(9, seed=0)
    assert (loaded.counts(model.order) != model.counts(model.order)).nnz == 0
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()


@pytest.mark.parametrize("smoothing", ["kneser-ney", "add-epsilon"])
def test_the_bytes_do_not_depend_on_threads_or_chunks(story, tmp_path, request, smoothing):
    ngram.train(story[:120], 4, smoothing=smoothing, threads=1).save(tmp_path / "1")
    request.getfixturevalue("small_chunks")
    ngram.train(story[:120], 4, smoothing=smoothing, threads=5).save(tmp_path / "5")
    assert (tmp_path / "1").read_bytes() == (tmp_path / "5").read_bytes()


def test_a_file_of_format_1_opens():
    model = ngram.load(Path(__file__).with_name("format-1.model"))
    assert model.prob("like", "I") == pytest.approx(2.1 / 3.8)
    assert model.counts(2).sum() == 12
    assert model.is_copy("i like dogs")
    assert not model.is_copy("i love dogs")


@pytest.mark.parametrize(("kind", "score"), [("ensemble", -25.55600), ("pruned", -26.68447)])
def test_files_of_format_2_score_as_when_they_were_saved(kind, score):
    model = ngram.load(Path(__file__).with_name(f"format-2-{kind}.model"))
    assert model.score("The ferry came into the harbour.") == pytest.approx(score)


def test_files_of_format_3_answer_as_when_they_were_saved():
    view = ngram.load(Path(__file__).with_name("format-3-view.model"))
    assert view.ensemble.members
    assert view.is_copy("Zebras the end of the harbour wall there was a bell.")
    view.observe("woke.")
    assert view.score("The quokka woke.") == pytest.approx(-6.241005)
    stupid = ngram.load(Path(__file__).with_name("format-3-stupid.model"))
    assert stupid.prob("here", "zebra zebra is") == pytest.approx(0.4 * 0.4 * 2 / 5)


@pytest.mark.parametrize("version", [4, 5])
def test_files_of_formats_4_and_5_answer_as_when_they_were_saved(version):
    model = ngram.load(Path(__file__).with_name(f"format-{version}.model"))
    assert model.score("The ferry came into the harbour.") == pytest.approx(-27.25157)
    assert model.is_copy("The keeper lived in the lighthouse at the top of the hill.")
    assert (model._contents.sentences is not None) == (version == 5)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("format-*.model")), ids=lambda path: path.name
)
def test_a_file_of_any_format_writes(path):
    model = ngram.load(path)
    assert all(model.sample(3, seed=0)) and model.complete("")[0].added


def test_the_layout_is_safetensors(saved):
    assert safetensors.numpy.load_file(saved)["levels"].tolist() == [0, 1, 10, 19, 27, 33]


def test_every_truncation_and_every_flipped_byte_is_refused(saved):
    data = saved.read_bytes()
    flipped = (data[:i] + bytes([data[i] ^ 1 << i % 8]) + data[i + 1 :] for i in range(len(data)))
    for damaged in *flipped, *(data[:i] for i in range(len(data))), data + b"\0":
        saved.write_bytes(damaged)
        with pytest.raises(ngram.NgramError, match=r"pets\.ngram"):
            ngram.load(saved)


def rewritten(path, change):
    """The file with a right checksum but other contents, as a faulty writer might leave it."""
    container = Container(path)
    arrays = {name: array.copy() for name, array in container.arrays().items()}
    del arrays["checksum"]
    change(container.metadata, arrays)
    write_container(other := path.with_suffix(".other"), container.metadata, arrays)
    return other


def test_a_newer_format_asks_for_an_upgrade(saved):
    with pytest.raises(ngram.NgramError, match=r"newer.*upgrade"):
        ngram.load(rewritten(saved, lambda metadata, _: metadata.update(version="99")))


def test_unsound_contents_never_reach_a_kernel(saved):
    rng, refused = random.Random(0), 0

    def scramble(metadata, arrays):
        name = rng.choice(["levels", "words", "links", "first", "counts"])
        if rng.random() < 0.1:
            arrays[name] = arrays[name][:-1]
        else:
            arrays[name][rng.randrange(len(arrays[name]))] = rng.choice([-1, 0, 5, 20, 2**31 - 1])

    for _ in range(200):
        try:
            model = ngram.load(rewritten(saved, scramble))
        except ngram.NgramError:
            refused += 1
        else:
            assert model.score("i like love dogs zebras") < 0
            assert len(model.predict("i like")) == 5
    assert refused > 100


def test_damaged_files_are_refused_or_answer(tmp_path):
    sources = model_fuzzer.originals(tmp_path)
    assert ngram.load(sources[-1]).ensemble.members
    assert len(ngram.load(sources[-1]).ensemble.cooccurrences.counts)
    with np.errstate(all="ignore"):
        cases = [model_fuzzer.try_case(seed, sources) for seed in range(150)]
    opened = [answered for answered in cases if answered is not None]
    assert 10 < len(opened) < 100
    for number in range(len(model_fuzzer.QUERIES)):
        assert sum(number in answered for answered in opened) > len(opened) / 3


@pytest.mark.parametrize(
    ("name", "value"),
    [("logprobs", np.nan), ("logprobs", 800), ("backoffs", np.inf), ("counts", -1)],
)
def test_impossible_numbers_are_refused(saved, name, value):
    with pytest.raises(ngram.NgramError, match="do not fit"):
        ngram.load(rewritten(saved, lambda _, arrays: arrays[name].put(4, value)))


def test_a_file_cannot_name_another_file_to_open(saved):
    def redirect(metadata, _):
        metadata["settings"] = metadata["settings"].replace('"words"', '"hf:absent.json"')

    with pytest.raises(ngram.NgramError, match="do not fit"):
        ngram.load(rewritten(saved, redirect))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError(28, "No space left on device")])
def test_a_failed_save_leaves_the_old_file_whole(saved, harbour, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((KeyboardInterrupt, OSError)):
        harbour.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_over_an_open_model_disturbs_neither_it_nor_the_permissions(saved, harbour):
    model = ngram.load(saved)
    before = model.score("i like dogs")
    saved.chmod(0o640)
    harbour.save(saved)
    assert model.score("i like dogs") == before
    assert saved.stat().st_mode & 0o777 == 0o640
    assert ngram.load(saved).sizes == harbour.sizes
