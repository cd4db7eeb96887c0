"""Only the store knows how tries and tables are laid out, so that another layout can be added."""

import ast
from pathlib import Path

import pytest

import ngram

PACKAGE = Path(ngram.__file__).parent
FIELDS = {
    "Trie": {"levels", "words", "links", "first", "keys", "is_ranked", "block_rows"},
    "Tables": {"logprobs", "backoffs"},
}


def breaches(source):
    """The lines that reach into a trie or tables. They are known by their names or annotations."""
    found = set()
    tree = ast.parse(source)
    for scope in tree, *(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        arguments = ast.walk(scope.args) if scope is not tree else []
        declared = {
            node.arg: ast.unparse(node.annotation).removeprefix("Any")
            for node in arguments
            if isinstance(node, ast.arg) and node.annotation
        }

        def kind(node, declared=declared):
            name = getattr(node, "id", None) or getattr(node, "attr", "")
            by_name = name.rpartition("_")[2].capitalize()
            by_type = declared.get(name) if isinstance(node, ast.Name) else None
            return next((each for each in (by_type, by_name) if each in FIELDS), None)

        for node in ast.walk(scope):
            match node:
                case ast.Attribute(value, attr) if kind(value):
                    is_breach = attr in FIELDS[kind(value)] or attr in ("_asdict", "_replace")
                # A variable index picks from a list of tables, not a field of one.
                case ast.Subscript(value, ast.Constant() | ast.Slice()) | ast.Starred(value):
                    is_breach = kind(value)
                case ast.Assign(targets, value):
                    is_breach = kind(value) and any(isinstance(t, ast.Tuple) for t in targets)
                case ast.Call(ast.Name("Trie") | ast.Attribute(ast.Name("Trie"))):
                    is_breach = True
                # Working out a unigram's entry from its word.
                case ast.BinOp(ast.Constant() | ast.Name("ROOT"), ast.Add(), ast.Name(word)):
                    is_breach = word in ("UNK", "BOS", "EOS")
                case _:
                    is_breach = False
            if is_breach:
                found.add(node.lineno)
    return sorted(found)


@pytest.mark.parametrize(
    "source",
    [
        "trie.first[row]",
        "self._trie.links",
        "contents.tables.trie.words.max()",
        "member.tables.logprobs[entry]",
        "def keep(old: Tables): return old.backoffs",
        "def keep(old: AnyTrie): return old.keys",
        "trie, logprobs, backoffs = contents.tables",
        "kernel(*trie)",
        "trie[1:]",
        "tables[1]",
        "counts[1 + BOS]",
        "Trie(levels, words, links, first)",
    ],
)
def test_a_breach_is_noticed(source):
    assert breaches(source) == [1]


def test_nothing_outside_the_store_reads_its_arrays():
    names = (path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py"))
    outside = [name for name in names if not name.startswith("store/")]
    # Chains lie below the store and cannot import it. Their tables are users' files.
    outside = [name for name in outside if not name.startswith("chain/")]
    assert len(outside) > 100
    found = {name: breaches((PACKAGE / name).read_text("utf-8")) for name in outside}
    assert {name: lines for name, lines in found.items() if lines} == {}
