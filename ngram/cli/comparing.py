"""`ngram compare`, and the picture that it draws."""

import math
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.options import aligned, json_option, notice, print_results, report_left_out
from ngram.errors import one_of, optional_module
from ngram.io.atomic import check_output

if TYPE_CHECKING:
    from ngram.api.training import Trial
    from ngram.chain.pictures.picture import Picture


@click.command()
@click.argument("train")
@click.argument("test")
@click.option("--order", default=5, show_default=True, help="The highest to try.")
@click.option(
    "--smoothing",
    multiple=True,
    help="One to try; repeat it, or use commas.  [default: all but mle and stupid-backoff]",
)
@click.option(
    "--epsilon",
    type=options.epsilon,
    metavar="NUMBER|auto",
    multiple=True,
    help="For add-epsilon; repeat it to try several.  [default: auto]",
)
@click.option("--plot", "-o", metavar="FILE", help="Also draw the results, as .svg or .png.")
@click.option("--tokenizer", default="words", show_default=True, help="As for train.")
@options.reading_options
@click.option("--lowercase", is_flag=True, help="Lower the case of all text.")
@click.option("--punctuation/--no-punctuation", default=True, help="Keep punctuation tokens.")
@click.option("--min-count", default=1, help="Count rarer words as <unk>.")
@options.distinct_option
@options.force_option
@options.threads_option
@json_option
def compare(
    train: str, test: str, plot: str | None, force: bool, as_json: bool, **settings: Any
) -> None:
    """Print perplexity on TEST by order and smoother, counting TRAIN once."""
    from ngram.corpus.reading import read_held_out

    how = options.take_reading_options(settings)
    corpus, held_out = ngram.read(train, **how), read_held_out(test, **how)
    if plot is not None:  # fail before the work if the picture cannot be saved
        optional_module("matplotlib", "plot")
        one_of(f"the extension of {plot}", Path(plot).suffix.lower(), (".svg", ".png"))
        check_output(plot, [*corpus.files, *held_out.files], None if force else options.PICTURE)
    names = [name.strip() for given in settings.pop("smoothing") for name in given.split(",")]
    trials = ngram.compare(corpus, held_out, smoothing=names or None, **settings)
    report_left_out(corpus)
    report_left_out(held_out)
    print_results(as_json, (trial._asdict() for trial in trials), aligned(_table(trials)))
    best = min(trials, key=lambda trial: trial.perplexity)
    if math.isfinite(best.perplexity) and not as_json:
        notice(f"Lowest: {best.smoothing} at order {best.order}.")
    if plot is not None:
        _plot(trials).save(plot)


def _table(trials: list["Trial"]) -> list[list[str]]:
    rows: dict[int, list[str]] = {}
    for trial in trials:
        row = rows.setdefault(trial.order, [str(trial.order), f"{trial.ngrams:,}"])
        row.append(f"{trial.perplexity:.2f}")
    return [["order", "n-grams", *(t.smoothing for t in trials if t.order == 1)], *rows.values()]


def _plot(trials: list["Trial"]) -> "Picture":
    """Perplexity by order, with a line for each smoother."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatter, MaxNLocator

    from ngram.chain.pictures.picture import COLOURS, Picture

    figure = Figure((7, 4))
    axes = figure.subplots()
    names = dict.fromkeys(trial.smoothing for trial in trials)
    for name, colour, marker in zip(names, cycle(COLOURS), cycle("os^vDPX*<>h"), strict=False):
        points = [(trial.order, trial.perplexity) for trial in trials if trial.smoothing == name]
        label = f"{name}: {min(perplexity for _, perplexity in points):,.1f}"
        axes.plot(*zip(*points, strict=True), color=colour, marker=marker, label=label)
    axes.legend(
        title="Lowest", loc="upper left", bbox_to_anchor=(1, 1), frameon=False, alignment="left"
    )
    axes.set(xlabel="Order", ylabel="Perplexity", yscale="log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(LogFormatter())
    axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2.5, 1)))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", which="both", alpha=0.3)
    return Picture(figure)
