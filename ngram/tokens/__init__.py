"""Sentences become ids, and ids become text again.

In: blocks of sentences. Out: a `Vocabulary` and flat arrays of token ids.
Order: a `tokenizer` splits, `census` counts the words, and `ids` looks them up. `detokenizer`
writes tokens back.
"""
