"""Counting the n-grams of a corpus.

`count` is the entry. In memory it sorts the text with `suffix_array`. Text that does not fit goes
through `disk`, and `cluster` spreads the same work over Dask workers.
"""
