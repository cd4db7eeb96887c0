import pytest

from ngram.store.named_arrays import from_arrays, to_arrays
from ngram.store.trie import Damaged


@pytest.mark.parametrize("place", [1, 15, 16, 17])
def test_a_file_that_is_checked_by_the_block_is_checked_between_them(harbour, place, monkeypatch):
    monkeypatch.setattr("ngram.runtime.workspace.BLOCK", 64)
    arrays = dict(to_arrays(harbour._contents.tables))
    from_arrays(arrays)
    arrays["first"] = first = arrays["first"].copy()
    first[place + 1] = first[place] - 1
    with pytest.raises(Damaged):
        from_arrays(arrays)
