import ast
import logging
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import ngram
from ngram.errors import NgramError, notify, one_of, option, real_number, spelled, whole_number


def test_an_error_keeps_its_options_when_wrapped_or_pickled():
    inner = NgramError(f"try {option('encoding', 'cp1252')} or {option('output', Path('a'))}")
    error = pickle.loads(pickle.dumps(NgramError(f"a.txt: {inner.template}")))
    assert str(error) == "a.txt: try encoding='cp1252' or output='a'"
    assert error.options == ["encoding", "output"]
    assert spelled(error.template, lambda name, value: name) == "a.txt: try encoding or output"


def test_a_value_cannot_pose_as_an_option():
    assert NgramError(option("column", option("force", True))).options == ["column"]


def test_a_notice_is_logged_in_pythons_spelling(caplog):
    with caplog.at_level(logging.INFO, "ngram"):
        notify(f"100% kept; see {option('split', 'lines')}")
    assert caplog.messages == ["100% kept; see split='lines'"]


@pytest.mark.parametrize("three", [3, 3.0, np.uint8(3), np.float32(3)])
def test_numbers_of_any_type_are_taken(three):
    assert repr((whole_number("k", three, 1), real_number("k", three, 1))) == "(3, 3.0)"


@pytest.mark.parametrize(
    "value", [True, "3", None, -1, np.nan, np.inf, 10**5000, [3] * 999, np.ones(2)], ids=type
)
@pytest.mark.parametrize(
    "check",
    [
        lambda value: whole_number("k", value, 0, 9),
        lambda value: real_number("k", value, 0),
        lambda value: one_of("k", value, ["a"]),
    ],
)
def test_anything_else_is_refused_in_one_short_line(check, value):
    with pytest.raises(NgramError, match=r"^k must be .{,110}$") as refusal:
        check(value)
    assert refusal.value.options == ["k"]


def test_no_message_of_the_library_names_a_flag():
    """A flag means nothing in Python. `option` gives each interface its own spelling."""
    package, flags = Path(ngram.__file__).parent, []
    for path in set(package.rglob("*.py")) - set((package / "cli").rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        flags += [
            f"{path.relative_to(package)}:{node.lineno}"
            for node in nodes
            if isinstance(node, ast.Constant) and node not in docstrings
            if re.search(r"(^|[\s(`'\"])--[a-z]{2}", str(node.value))
            if "`compile-lm " not in node.value  # another toolkit's command
        ]
    assert sorted(flags) == []
