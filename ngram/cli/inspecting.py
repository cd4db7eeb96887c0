"""`ngram info` and `ngram counts`, which show what a model holds."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

import ngram
from ngram.cli import options
from ngram.cli.options import aligned, amount, print_json, print_lines
from ngram.io.escapes import as_cell, printable
from ngram.io.files import STANDARD_INPUT


@options.model_command()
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
        ("layout", model._contents.tables.kind),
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
        + (
            ""
            if order.estimated or model.smoothing.discount
            else "  (fixed: could not be estimated)"
        )
        for order in model.smoothing.discounts
    ]
    knots = f" at counts {', '.join(map(str, KNOTS))}" if model.smoothing.tuned else ""
    orders = [("order", "n-grams", f"discounts{knots}" if discounts else "")]
    for k, size in enumerate(model.sizes, 1):
        orders.append((str(k), f"{size:,}", discounts[k - 1] if discounts else ""))
    print_lines([*aligned([row for row in summary if row[1]]), "", *aligned(orders)])


def _ensemble(classes: list[int], ngrams: int) -> str:
    return f"models over {', '.join(map(str, classes))} word classes, {ngrams:,} n-grams"


def model_facts(model: "ngram.Model", path: str) -> dict[str, Any]:
    from ngram.api import results

    return results.model_facts(model, None if path == STANDARD_INPUT else Path(path).stat().st_size)


def file_size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


@options.model_command()
@click.argument("phrases", nargs=-1)
@click.option("-n", "--order", "n", type=int, help="The length of the n-grams.  [default: 1]")
@click.option("-k", type=int, help="How many of the commonest.  [default: 10]")
@click.option("--all", "every", is_flag=True, help="Every n-gram, the commonest first.")
@click.option("--words-only", is_flag=True, help="Leave out n-grams with punctuation or markers.")
@click.option("--table", is_flag=True, help="How often each of the words given follows each.")
@click.option("--probabilities", is_flag=True, help="That table, of the model's probabilities.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def counts(path: str, phrases: tuple[str, ...], as_csv: bool, as_json: bool, **asked: Any) -> None:
    """Print the commonest n-grams, the counts of some PHRASES, or a bigram table of words."""
    from ngram.phrases import phrase_tokens

    table, probabilities = asked["table"], asked["probabilities"]
    n, k, every, words_only = asked["n"], asked["k"], asked["every"], asked["words_only"]
    if phrases and (n, k, every, words_only) != (None, None, False, False):
        raise click.UsageError("-n, -k, --all and --words-only list n-grams, and take no phrases")
    if (table or probabilities) and not phrases:
        raise click.UsageError("name the words of the table, as in: --table i want to eat")
    if (as_csv and as_json) or (every and k is not None):
        raise click.UsageError("give one of --csv and --json, and one of -k and --all")
    model = ngram.load(path)
    if table or probabilities:
        words = [word for phrase in phrases for word in phrase_tokens(model.tokenizer, phrase)]
        cells = model.table(words, probabilities=probabilities)
        if as_json:
            name = "probability" if probabilities else "count"
            print_json({"tokens": [a, b], name: cells[b][a]} for a in cells for b in cells)
        elif as_csv:
            _print_csv(cells.rows())
        else:
            print_lines([repr(cells)])
        return
    found: list[tuple[tuple[str, ...], int]]
    if phrases:
        found = [((phrase,), model.count(phrase)) for phrase in phrases]
    else:
        most = None if every else 10 if k is None else k
        found = model.most_common(1 if n is None else n, most, words_only=words_only)
    join = ("" if model.tokenizer.is_characters else " ").join
    if as_json:
        print_json(
            {"ngram": join(tokens), "count": count} | ({} if phrases else {"tokens": tokens})
            for tokens, count in found
        )
    elif as_csv:
        _print_csv([("ngram", "count"), *((join(tokens), count) for tokens, count in found)])
    else:
        print_lines(f"{count}\t{printable(join(tokens))}" for tokens, count in found)


def _print_csv(rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    cells = ([as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    print_lines([text.getvalue().removesuffix("\n")])
