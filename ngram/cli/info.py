"""`ngram info`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.output import aligned, amount, json_option, print_json, print_lines
from ngram.io.files import STANDARD_INPUT

if TYPE_CHECKING:
    from ngram import Model


@click.command()
@options.model_argument
@json_option
def info(path: str, as_json: bool) -> None:
    """Show what a model holds and how it was trained."""
    from ngram.store.tables import KNOTS

    model = ngram.load(path)
    facts = model_facts(model, path)
    if as_json:
        print_json([facts])
        return
    tokenizer, folded = model.tokenizer, model.vocabulary.folded
    traits = {
        "lowercase": tokenizer.lowercase,
        "no punctuation": not tokenizer.punctuation,
        "line breaks are tokens": tokenizer.newlines,
    }
    trained, kept = facts["sentences"] is not None, facts["kept_sentences"]
    summary = [
        ("order", str(model.order)),
        ("smoothing", str(model.smoothing)),
        ("layout", model._predictor.layout),
        ("ensemble", _ensemble(**facts["ensemble"]) if facts["ensemble"] else ""),
        ("tokenizer", ", ".join([tokenizer.name, *filter(traits.get, traits)])),
        (
            "trained on",
            "{sentences:,} sentences, {tokens:,} tokens".format(**facts) if trained else "",
        ),
        ("keeps", amount(kept, "distinct sentence") if kept else "no sentences"),
        ("blocks", amount(len(model.blocklist), "word") if model.blocklist else ""),
        ("counts", "none" if model._contents.counts is None else ""),
        (
            "vocabulary",
            f"{len(model.vocabulary):,}" + (f" ({folded:,} more as <unk>)" if folded else ""),
        ),
        ("file", file_size(facts["bytes"]) if facts["bytes"] else ""),
        ("sharing", "it gives its text away, so share it only as you would the corpus"),
    ]
    discounts = [
        " ".join(f"{amount:.4f}" for amount in (*order[:3], *order.higher))
        + ("" if order.estimated else "  (fixed: could not be estimated)")
        for order in model.smoothing.discounts
    ]
    knots = f" at counts {', '.join(map(str, KNOTS))}" if model.smoothing.tuned else ""
    orders = [("order", "n-grams", f"discounts{knots}" if discounts else "")]
    for k, size in enumerate(model.sizes, 1):
        orders.append((str(k), f"{size:,}", discounts[k - 1] if discounts else ""))
    print_lines([*aligned([row for row in summary if row[1]]), "", *aligned(orders)])


def _ensemble(classes: list[int], ngrams: int) -> str:
    return f"models over {', '.join(map(str, classes))} word classes, {ngrams:,} n-grams"


def model_facts(model: "Model", path: str) -> dict[str, Any]:
    from ngram.api import results

    return results.model_facts(model, None if path == STANDARD_INPUT else Path(path).stat().st_size)


def file_size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
