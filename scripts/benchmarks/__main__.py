"""Measure the figures in the docs. Run it from the checkout, on an idle Linux machine.

    python -m scripts.benchmarks PART ... --corpora FOLDER
    python -m scripts.benchmarks --quick

Each part prints Markdown tables. The part `corpora` fills FOLDER. Install the peers' Python
packages with `pip install ".[bench]"`. KENLM_BIN names the folder of KenLM's programs, and
NLTK_DATA the one that holds NLTK's corpora/. Keep 8 GB free in the temporary folder.
"""

import argparse
import os
import tempfile
import time
from importlib import import_module
from pathlib import Path

from .shared import NGRAM, PARTS, Bench, Missing, run

MODULES = "corpora", "training", "calls", "server", "prediction", "writing", "solvers", "chains"


def arguments() -> argparse.Namespace:
    listed = (f"  {name:<19}{part.__doc__.splitlines()[0]}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        prog="python -m scripts.benchmarks",
        description=__doc__,
        epilog="\n".join(["parts:", *listed]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="what to measure; see the list below")
    add("--quick", action="store_true", help="only check that the parts run, on tiny inputs")
    add("--corpora", type=Path, help="the folder of corpora")
    add = parser.add_argument_group("ready models of mix at order 5; otherwise made").add_argument
    add("--model", type=Path, help="the full model")
    add("--compact", type=Path, help="the compact model")
    add("--probing", type=Path, help="KenLM's probing file")
    add("--trie", type=Path, help="KenLM's file from `build_binary -q 8 -b 8 -a 22 trie`")
    add = parser.add_argument_group("for `defects` and the blind reading").add_argument
    add("--books", type=Path, nargs="+", metavar="FILE", help="raw books; Emma by default")
    add("--messages", action="store_true", help="the books are chats, with a message a line")
    add("--held-out", type=Path, metavar="FILE", help="the book that prompts are taken from")
    add("--sheet", type=Path, metavar="FOLDER", help="where the texts and verdicts are kept")

    given = parser.parse_args()
    if unknown := [name for name in given.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; --help lists them")
    if not given.parts and not given.quick:
        parser.error("name a part, or pass --quick; --help lists the parts")
    if given.quick and any(v for k, v in vars(given).items() if k not in ("parts", "quick")):
        parser.error("--quick makes its own inputs, and takes no other option")
    return given


def main() -> None:
    os.environ["NGRAM_INTERPRET"] = "0"  # a small warm-up must compile its kernels
    modules = {name: import_module(f"{__package__}.{name}") for name in MODULES}
    given, skipped = arguments(), []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(given, Path(scratch))
        if given.quick:
            modules["corpora"].write_stand_ins(bench)
        elif not set(given.parts) <= {"corpora", "chart", "blind-tally"}:
            run(*NGRAM, "compile")  # so that no timing includes compiling
        for name in given.parts or PARTS:
            print(f"\n## {name}", flush=True)
            started = time.perf_counter()
            try:
                PARTS[name](bench)
            except Missing as missing:
                if not given.quick:
                    raise SystemExit(f"`{name}` needs {missing}") from None
                skipped.append(f"Skipped `{name}`, which needs {missing}.")
            print(f"\nThis part took {time.perf_counter() - started:.0f} s.")
    print(*skipped, sep="\n")


if __name__ == "__main__":
    main()
