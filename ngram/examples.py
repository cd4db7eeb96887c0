"""The sample files that come with the package."""

from pathlib import Path

from ngram.errors import one_of


def example(name: str) -> Path:
    """Return the path of a built-in sample file, such as "harbour.txt".

    >>> example("market.csv").is_file()
    True
    """
    package = Path(__file__).parent
    # A wheel carries the folder inside the package, a checkout beside it.
    folder = package / "corpora" if (package / "corpora").is_dir() else package.parent / "corpora"
    names = sorted(path.name for path in folder.iterdir() if path.suffix != ".md")
    return folder / one_of("the example", name, names)
