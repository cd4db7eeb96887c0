"""How many real lines come back as typed, runs of white space aside.

    python scripts/measure_round_trip.py NLTK_DATA

Each source is cut in two. The rules were chosen by reading the first half, and the figures are of
the second. The Markdown is that of the installed packages, so it varies with the environment.
"""

import argparse
import json
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import ngram
from ngram.tokens.detokenizer import detokenize


def sources(corpora: Path) -> dict[str, list[str]]:
    """Each source's texts, by name."""
    chats = sorted(corpora.glob("nps_chat/*.xml"))
    found = {"nps_chat": [p.text or "" for f in chats for p in ElementTree.parse(f).iter("Post")]}
    for path in sorted(corpora.glob("twitter_samples/*.json")):
        with path.open(encoding="utf-8") as records:
            found[f"twitter_samples/{path.name}"] = [json.loads(line)["text"] for line in records]
    for path in sorted(corpora.glob("webtext/*.txt")):
        found[f"webtext/{path.name}"] = [path.read_text("latin-1")]
    return found | {"Markdown": list(markdown(Path(sysconfig.get_path("purelib"))))}


def markdown(packages: Path) -> Iterator[str]:
    for path in sorted([*packages.rglob("*.md"), *packages.glob("*/METADATA")]):
        text = path.read_text("utf-8", "replace")
        if path.suffix == ".md":
            yield text
        elif "text/markdown" in text:
            yield text.partition("\n\n")[2]


def survivors(lines: list[str]) -> tuple[int, int]:
    """How many lines a model of them writes back the same: as they are, and when balancing."""
    tokenizer = ngram.train(lines, order=1).tokenizer
    tokenised = [(line, tokenizer.tokens(line)) for line in lines]
    return (
        sum(tokenizer.join(tokens) == line for line, tokens in tokenised),
        sum(detokenize(tokenizer, tokens, balance=True) == line for line, tokens in tokenised),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nltk_data", type=Path)
    totals: dict[str, list[int]] = {}
    for name, texts in sources(parser.parse_args().nltk_data / "corpora").items():
        lines = [" ".join(line.split()) for text in texts for line in text.split("\n")]
        lines = list(filter(None, lines))
        lines = lines[len(lines) // 2 :]
        total = totals.setdefault(name.partition("/")[0], [0, 0, 0])
        for i, count in enumerate([len(lines), *survivors(lines)]):
            total[i] += count
    print("| Text | Lines | Come back | Also unchanged by balancing |\n|---|---|---|---|")
    for name, (size, joined, balanced) in totals.items():
        print(f"| {name} | {size:,} | {joined / size:.2%} | {balanced / size:.1%} |")


if __name__ == "__main__":
    main()
