"""The searches of a row, against reading all of it."""

from ngram.store.access import ABSENT, find


def assert_searches_agree(searched, scanned, rows):
    """`scanned` is a full trie, and `searched` is that or its packed form."""
    for row in rows:
        entries = range(scanned.first[row], scanned.first[row + 1])
        for word in range(scanned.width):
            same = [entry for entry in entries if scanned.words[entry] == word]
            assert find(searched, row, word) == min(same, default=ABSENT)
