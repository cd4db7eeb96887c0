"""Damages model files, then loads and queries them. Anything but an NgramError is a fault.

For a longer run than the tests', which also catches a kernel reading out of bounds:

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python tests/formats/model_fuzzer.py SECONDS
"""

import faulthandler
import json
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import xxhash

import ngram
from ngram.formats.container import Container, write_container

_WHOLE = [-(2**31), -1, 0, 1, 2, 3, 5, 20, 2**31 - 1]
_REAL = [np.nan, np.inf, -np.inf, 0, 1, -1e-30, 80, 800, -800, 3e38, -3e38]
_JSON = [None, True, -1, 0, 1.5, 1e308, 10**400, np.nan, "", "a", "hf:x", "chars", "mle", [], {}]
_JSON += [[[]], [1, 2], {"a": 1}, "stupid-backoff", "\ud800", "I64", "F32", "U8", "9" * 5000]

QUERIES = [
    lambda model: (repr(model), model.score_many(["the grey cat", "zebras sat ."] * 5)),
    lambda model: (model.explain("the cat zebra")._repr_html_(), model.is_copy("the cat")),
    lambda model: (model.predict("the"), model.suggest("the c"), model.distribution("the grey")),
    lambda model: model.evaluate(["the grey cat sat"], completion=True, adapt=True),
    lambda model: (model.fill("the ___ cat"), model.fill("___ keeper ___", choices=["the", "sea"])),
    lambda model: (model.complete("the"), model.continuation("the c")),
    lambda model: model.complete("the", raw=True),
    lambda model: model.complete("the", 1, smoothed=True, max_words=4),
    lambda model: model.sample(2, seed=0, novel=True, max_words=30),
    lambda model: model.sample(2, seed=0, smoothed=True),
    lambda model: model.sample(2, "the", seed=0, about="sea", sentences=2),
    lambda model: model.sources("it was the sea ."),
    lambda model: model.sample(seed=0, top_p=0.9, temperature=0.7, contains="the"),
    lambda model: (model.counts(model.order), model.contexts(model.order)),
    lambda model: model.smoothed("kneser-ney").score("the cat"),
]


def originals(folder):
    story = list(ngram.read(ngram.example("harbour.txt")))
    models = [
        ngram.train(story[:6], 3, lowercase=True),
        ngram.train(story[:6], 1, smoothing="mle"),
        ngram.train(story[:9], 2, epsilon=0.1, min_count=2, lowercase=True),
        ngram.train(story[:12], 4, lowercase=True).compact(bits=3),
        ngram.load(Path(__file__).with_name("arpa") / "missing_suffix.arpa").compact(),
        ngram.train(story[:60], 3, dev=story[60:120], ensemble=True, lowercase=True),
    ]
    paths = [folder / f"{i}.ngram" for i in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        model.save(path)
    return paths


def _change_json(rng, value):
    if not (isinstance(value, dict | list) and value and rng.random() < 0.9):
        return rng.choice(_JSON + _WHOLE + ([value - 1, value + 4] if type(value) is int else []))
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = _change_json(rng, value[key])
    return value


def _change_array(rng, array):
    if rng.random() < 0.1 or not len(array):
        other = array.view(np.uint8) if rng.random() < 0.5 else array.view(f"i{array.itemsize}")
        return rng.choice([array[:-1], array[:0], np.tile(array, 2), other.astype("i8")])
    values = {"f": _REAL, "i": _WHOLE, "u": list(b'"\\,[ a\xff')}[array.dtype.kind]
    start = rng.randrange(len(array))
    if array.dtype.kind == "u" and rng.random() < 0.5:  # one bit seldom changes a packed length
        array[start] ^= 1 << rng.randrange(8)
        return array
    place = slice(start, start + rng.choice([1, 1, 1, 3, len(array)]))
    array[place] = rng.choice([rng.choice(values), rng.choice(array), array[start - 1]])
    return array


def damage(rng, source, target):
    """Change the arrays, the settings, the header or any bytes; mostly with a true checksum."""
    kind = rng.choice(["arrays", "arrays", "arrays", "settings", "header", "bytes", "unsigned"])
    if kind in ("arrays", "settings"):
        container = Container(source)
        metadata = container.metadata
        arrays = {name: a.copy() for name, a in container.arrays().items() if name != "checksum"}
        if kind == "settings":
            metadata["settings"] = json.dumps(_change_json(rng, json.loads(metadata["settings"])))
        for name in rng.sample(list(arrays), rng.randint(1, 2) * (kind == "arrays")):
            arrays[name] = _change_array(rng, arrays[name])
            if rng.random() < 0.03:
                del arrays[name]
        write_container(target, metadata, arrays)
        return
    data = bytearray(source.read_bytes())
    if kind == "header":
        end = 8 + int.from_bytes(data[:8], "little")
        header = json.dumps(_change_json(rng, json.loads(data[8:end]))).encode()
        header += b" " * (-len(header) % rng.choice([8, 8, 1]))
        data[:end] = len(header).to_bytes(8, "little") + header
    else:
        start = rng.randrange(rng.choice([16, 1500, len(data)]))
        size = rng.randint(1, 4)
        data[start : start + size] = rng.randbytes(rng.choice([size, size, size, 0, 8]))
    if kind != "unsigned":
        data[-16:] = xxhash.xxh3_128_digest(data[:-16])
    target.write_bytes(data)


def try_case(seed, sources):
    """The numbers of the queries that the damaged file answers, or None if it is refused."""
    rng = random.Random(seed)
    source = rng.choice(sources)
    damage(rng, source, target := source.with_name("damaged.ngram"))
    try:
        model = ngram.load(target)
    except ngram.NgramError:
        return None
    answered = []
    for number, query in enumerate(QUERIES):
        with suppress(ngram.NgramError):
            query(model)
            answered.append(number)
    return answered


def main(seconds, first_seed=0):
    faulthandler.enable()
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        sources = originals(Path(folder))
        for source in sources:  # compiles everything
            for query in QUERIES:
                with suppress(ngram.NgramError):
                    query(ngram.load(source))
        end = time.monotonic() + seconds
        for seed in count(first_seed):
            if (started := time.monotonic()) > end:
                break
            print(seed, end="\r", flush=True)
            faulthandler.dump_traceback_later(90, exit=True)
            try:
                outcomes["refused" if try_case(seed, sources) is None else "opened"] += 1
            except Exception:
                outcomes["faults"] += 1
                print(f"Seed {seed}:", traceback.format_exc(limit=-2))
            if time.monotonic() > started + 5:
                print(f"Seed {seed} took {time.monotonic() - started:.0f} s")
    print(dict(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
