"""Sentences become ids, and ids become text again.

In: blocks of sentences. Out: a `Vocabulary` and flat arrays of token ids.
Order: a `tokenizer` splits text, by the rules of `words` or `subwords`, and `ids` looks the tokens
up in the `vocabulary`. `kept` has what a model keeps of its training sentences.
`writing` turns tokens back into text, and `template` does so around blanks.
"""
