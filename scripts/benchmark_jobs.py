"""Counts, batched decoding, and `ngram.kenlm` beside KenLM's own module.

    KENLM_BIN=... python scripts/benchmark_jobs.py CORPORA [PART ...]

CORPORA is the folder that make_corpora.py fills.
"""

import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from measuring import arguments, kenlm_program, report, run, side_by_side

import ngram
from ngram import kenlm

BEAM = 256


def lines(path, most=None):
    with path.open(encoding="utf-8") as file:
        return [line.rstrip("\n") for line in islice(file, most)]


def mix_model(corpora):
    return ngram.train(ngram.read(corpora / "mix.train.txt"), 5, tokenizer="whitespace")


def counts(corpora, scratch):
    (seconds,) = side_by_side(partial(mix_model(corpora).most_common, 5))
    report("The ten commonest 5-grams of mix", f"{seconds * 1e3:.0f} ms")


def decoding(corpora, scratch):
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        input=corpora / "mix.test.txt",
        model_prefix=scratch / "sp",
        vocab_size=1024,
        minloglevel=2,
    )
    text, test = ngram.read(corpora / "mix.train.txt"), lines(corpora / "mix.test.txt", 5_000)
    listed = [line.partition("\t")[0] for line in lines(scratch / "sp.vocab")]
    pieces = ngram.train(
        islice(text, 200_000), 5, tokenizer=f"sp:{scratch / 'sp.model'}", vocabulary=listed
    )
    common = ngram.train(text, 1, tokenizer="whitespace").vocabulary[3:50_000]
    for model in pieces, ngram.train(text, 5, tokenizer="whitespace", vocabulary=common):
        # Each call has other states, as the steps of a search do.
        states = [model.start(words[:8]) for words in map(model.tokenizer.tokens, test)]
        beams = np.array(states[: len(states) // BEAM * BEAM]).reshape(-1, BEAM)
        out, columns = model.next_logprobs(beams[0]), np.arange(BEAM)
        fresh, reused, filled, moved = (
            seconds * 1e3 / len(beams)
            for seconds in side_by_side(
                partial(for_each, model.next_logprobs, beams),
                partial(for_each, partial(model.next_logprobs, out=out), beams),
                partial(for_each, out.fill, range(len(beams))),
                partial(for_each, partial(model.advance, columns=columns), beams),
            )
        )
        size = f"{BEAM} states, {len(model.vocabulary):,} words"
        report(f"`next_logprobs`, {size}", f"{fresh:.3f} ms")
        report("The same with `out=`", f"{reused:.3f} ms", f"`ndarray.fill` {filled:.3f} ms")
        report(f"`advance`, {size}", f"{moved:.3f} ms")


def for_each(call, items):
    for item in items:
        call(item)


def interface(corpora, scratch):
    import kenlm as real

    model = mix_model(corpora)
    for name in "mix.ngram", "mix.arpa":
        model.save(scratch / name)
    del model
    run(kenlm_program("build_binary"), scratch / "mix.arpa", scratch / "mix.probing")
    ours, theirs = kenlm.Model(scratch / "mix.ngram"), real.Model(str(scratch / "mix.probing"))
    compare_interfaces(
        (kenlm, ours), (real, theirs), sentences=lines(corpora / "mix.test.txt", 20_000)
    )


def compare_interfaces(*sides, sentences):
    split = [sentence.split() for sentence in sentences]
    words = [word for each in split for word in each]

    def walk(module, model, method):
        before, after, step = module.State(), module.State(), getattr(model, method)
        for each in split:
            model.BeginSentenceWrite(before)
            for word in each:
                step(before, word, after)
                before, after = after, before

    jobs = {
        "score": (sentences, lambda _, model: for_each(model.score, sentences)),
        "perplexity": (sentences, lambda _, model: for_each(model.perplexity, sentences)),
        "full_scores": (sentences, lambda _, m: for_each(list, map(m.full_scores, sentences))),
        "BaseScore": (words, partial(walk, method="BaseScore")),
        "BaseFullScore": (words, partial(walk, method="BaseFullScore")),
        "in": (words, lambda _, model: [word in model for word in words]),
    }
    for name, (items, job) in jobs.items():
        times = side_by_side(*(partial(job, *side) for side in sides))
        ours, theirs = (seconds * 1e6 / len(items) for seconds in times)
        report(f"`ngram.kenlm`: `{name}`", f"{ours:.2f} µs", f"{theirs:.2f} µs", theirs / ours)


PARTS = {"counts": counts, "decoding": decoding, "kenlm": interface}

if __name__ == "__main__":
    folder, parts = arguments(__doc__, PARTS)
    for part in parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](folder, Path(scratch))
