"""The picture that `ngram compare` draws: a line for each smoother."""

from collections.abc import Sequence
from itertools import cycle

from ngram.api.comparison import Trial
from ngram.chain.pictures.picture import COLOURS, Picture


def perplexity_plot(trials: Sequence[Trial]) -> Picture:
    # After the import above, which names the extra if Matplotlib is missing.
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatter, MaxNLocator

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
