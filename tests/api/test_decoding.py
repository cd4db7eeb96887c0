import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ngram

RECIPES = Path(__file__).parents[2] / "docs/guide/decoders.md"


@pytest.fixture(params=["plain", "compact", "unigram", "mle", "pruned", "stupid", "view"])
def model(request, seen):
    model = ngram.train(seen, 1 if request.param == "unigram" else 4, min_count=2)
    if request.param == "compact":
        return model.compact()
    if request.param == "view":
        (model := model.adaptive()).observe("The quokka ate the bread.")
    if request.param in ("mle", "stupid"):
        return model.smoothed("mle" if request.param == "mle" else "stupid-backoff")
    return model.pruned(size=2_000) if request.param == "pruned" else model


def test_batches_agree_with_single_steps(model, unseen):
    sentences = [words for words in map(model.tokenizer.tokens, unseen) if len(words) > 6][:20]
    states, vocabulary = np.array([model.start()] * len(sentences)), model.vocabulary
    for words in list(zip(*sentences, strict=False))[:6]:
        table = model.next_logprobs(states)
        assert (table.dtype, table.shape) == (np.float32, (len(states), len(vocabulary)))
        for row, state in zip(table[:2], states, strict=False):
            assert row == approx([model.step(state, word)[0] for word in vocabulary], rel=1e-5)
        steps, before = list(map(model.step, states, words)), states.copy()
        columns = [vocabulary.index(word) if word in vocabulary else -1 for word in words]
        logprobs, moved = model.advance(states, columns)
        assert list(zip(logprobs, moved, strict=True)) == steps
        assert (states == before).all()
        states = moved


def test_an_empty_batch_and_a_given_array(harbour):
    assert harbour.next_logprobs([]).shape == (0, len(harbour.vocabulary))
    assert len(harbour.advance([], [])[1]) == 0
    out = np.empty((1, len(harbour.vocabulary)), np.float32)
    assert harbour.next_logprobs([harbour.start()], out=out) is out
    assert np.exp(out).sum() == approx(1, abs=1e-5)
    with pytest.raises(ngram.NgramError, match="shape"):
        harbour.next_logprobs([0, 0], out=out)


@pytest.mark.parametrize("bad", [[-2], [10**9], [2**70], [0.5], [[0]], 0, ["the"], [[0], []]])
def test_bad_states_and_columns_are_refused(harbour, bad):
    with pytest.raises(ngram.NgramError):
        harbour.next_logprobs(bad)
    with pytest.raises(ngram.NgramError):
        harbour.advance([0], bad)


def test_the_recipe_steers_transformers(story, tmp_path, monkeypatch):
    reason = "the recipe needs torch and transformers, which the test extra leaves out"
    torch, transformers = (pytest.importorskip(n, reason=reason) for n in ("torch", "transformers"))
    from tokenizers import ByteLevelBPETokenizer

    monkeypatch.chdir(tmp_path)
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(story, 500, special_tokens=["<|end|>"])
    trained.save("tokenizer.json")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file="tokenizer.json",
        eos_token="<|end|>",
        pad_token="<|end|>",
        padding_side="left",
    )
    torch.manual_seed(0)
    sizes = {"vocab_size": 512, "n_embd": 8, "n_layer": 1, "n_head": 1}
    markers = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    network = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, **markers)).eval()
    Path("book.txt").write_text("\n".join(story), "utf-8")
    names = {"tokenizer": tokenizer, "network": network}
    exec(re.search(r"```py\n(.*?)```", RECIPES.read_text("utf-8"), re.DOTALL)[1], names)

    model, prompts = names["model"], ["The", "The keeper looked at the"]
    fusion, batch = (
        names["Fusion"](model, tokenizer, 50),
        tokenizer(prompts, padding=True, return_tensors="pt"),
    )
    added = fusion(batch.input_ids, torch.zeros(2, 512)) / 50
    for row, prompt in zip(added, prompts, strict=True):
        assert row.exp().sum().item() == approx(1, abs=1e-4)
        for word, column in ("</s>", 0), ("Ġthe", tokenizer.convert_tokens_to_ids("Ġthe")):
            assert row[column].exp().item() == approx(model.prob(word, prompt), rel=1e-4)
    # The network is untrained, so the n-gram model decides.
    for beams in 1, 3:
        ids = network.generate(
            **batch, logits_processor=[fusion], max_new_tokens=1, num_beams=beams
        )
        best = [model.vocabulary[model.distribution(prompt).argmax()] for prompt in prompts]
        assert tokenizer.convert_ids_to_tokens(ids[:, -1].tolist()) == best
