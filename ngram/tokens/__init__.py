"""Sentences become ids, and ids become text again.

In: blocks of sentences. Out: a `Vocabulary` and flat arrays of token ids.
Order: a `tokenizer` splits, through the object for its kind (`kinds`); `census` counts the tokens,
from which `spacing` learns how the text was typed; and `ids` looks them up. `detokenizer` and
`typesetter` write them back, through `writing`.
"""
