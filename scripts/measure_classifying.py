"""How often `classify` finds the language of five words, and the author of a sentence.

    python scripts/measure_classifying.py NLTK_CORPORA [dev]

Each source is cut into a training part, a dev part and a test part. The settings of `classify` were
chosen on the dev parts.
"""

import random
import sys
from collections import Counter
from itertools import accumulate
from pathlib import Path

import numpy as np

import ngram

# Words of training text.
LANGUAGES = {
    "english": 200_000,
    "german": 100_000,
    "spanish": 50_000,
    "french": 30_000,
    "dutch": 20_000,
    "portuguese": 10_000,
    "italian": 5_000,
}
OTHER_LANGUAGES = "greek", "finnish", "swedish", "danish"
AUTHORS = "austen", "chesterton", "melville", "edgeworth", "carroll"
SAMPLES = 400


def parts(sentences):
    """Consecutive runs, so that held-out text is not from the pages that were trained on."""
    size = len(sentences)
    held_out = sentences[size * 6 // 10 : size * 8 // 10], sentences[size * 8 // 10 :]
    return dict(
        zip(("train", "dev", "test"), (sentences[: size * 6 // 10], *held_out), strict=True)
    )


def first_words(sentences, words):
    ends = accumulate(len(s.split() if isinstance(s, str) else s) for s in sentences)
    return [sentence for sentence, end in zip(sentences, ends, strict=True) if end <= words]


def language(corpora, name):
    files = sorted((corpora / "europarl_raw" / name).iterdir())
    return parts([line for file in files for line in file.read_text("utf-8").splitlines() if line])


def author(corpora, name):
    return parts(
        list(ngram.read(*sorted((corpora / "gutenberg").glob(f"{name}-*")), encoding="latin-1"))
    )


def five_words(sentences):
    rng, worded = random.Random(1), ([w for w in s.split() if w.isalpha()] for s in sentences)
    chosen = rng.sample([words for words in worded if len(words) >= 5], SAMPLES)
    return [
        " ".join(words[(start := rng.randint(0, len(words) - 5)) : start + 5]) for words in chosen
    ]


def some(sentences):
    return random.Random(1).sample(sentences, min(SAMPLES, len(sentences)))


def labelled(sources, part, choose):
    pairs = [(name, text) for name, source in sources.items() for text in choose(source[part])]
    return np.array([name for name, _ in pairs]), [text for _, text in pairs]


def report(title, models, truth, texts):
    found = ngram.classify(models, texts)
    is_right = np.array([each.label for each in found]) == truth
    sureness = np.mean([max(each.probabilities.values()) for each in found])
    unlabelled = np.mean([each.label is None for each in found])
    print(f"{title}: {is_right.mean():.1%} right, {unlabelled:.1%} none, {sureness:.1%} sure")


def highest_score(models, truth, texts):
    scores = [model.score_many(texts) for model in models.values()]
    return np.mean(np.array(list(models))[np.argmax(scores, axis=0)] == truth)


def equal_sizes(corpora, truth, texts):
    """Bigram models of corpora cut to one size, over one vocabulary, without punctuation."""
    split = ngram.train(["a"], lowercase=True, punctuation=False).tokenizer.tokens
    known = {name: list(map(split, corpus)) for name, corpus in corpora.items()}
    size = min(sum(map(len, corpus)) for corpus in known.values())
    equal = {name: first_words(corpus, size) for name, corpus in known.items()}
    counts = Counter(word for corpus in equal.values() for words in corpus for word in words)
    shared = [word for word, count in counts.items() if count > 1]

    def masked(corpus):
        return [[word if counts[word] > 1 else "<unk>" for word in words] for words in corpus]

    models = {name: ngram.train(masked(text), 2, vocabulary=shared) for name, text in equal.items()}
    return highest_score(models, truth, masked(map(split, texts)))


def main(corpora, part="test"):
    corpora = Path(corpora)
    sources = {name: language(corpora, name) for name in LANGUAGES}
    known = {name: first_words(sources[name]["train"], size) for name, size in LANGUAGES.items()}
    truth, texts = labelled(sources, part, five_words)
    others = {name: language(corpora, name)[part] for name in OTHER_LANGUAGES}
    for title, options in ("words", {"order": 4}), ("chars", {"tokenizer": "chars", "order": 5}):
        models = {name: ngram.train(corpus, **options) for name, corpus in known.items()}
        report(f"Languages, {title}", models, truth, texts)
        print(f"  highest score: {highest_score(models, truth, texts):.1%}")
        for name, sentences in others.items():
            shares = (
                np.mean([each.label is None for each in ngram.classify(models, choose(sentences))])
                for choose in (five_words, some)
            )
            print("  {} is none: {:.1%} of five words, {:.1%} of sentences".format(name, *shares))

    sources = {name: author(corpora, name) for name in AUTHORS}
    known = {name: source["train"] for name, source in sources.items()}
    truth, texts = labelled(sources, part, some)
    models = {name: ngram.train(corpus, 4) for name, corpus in known.items()}
    report("Authors", models, truth, texts)
    print(f"  highest score: {highest_score(models, truth, texts):.1%}")
    print(f"  equal sizes, one vocabulary: {equal_sizes(known, truth, texts):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
