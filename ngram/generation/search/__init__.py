"""The best sentences.

In: a prompt, or a sentence with blanks. Out: whole sentences, best first.
`natural` reads the prompt and runs a `beam`, which minimises a `cost_model`. `exact` finds the
likeliest by `best_first`. `continuation` goes only as far as it is sure. `blanks` fills blanks,
and `rescoring` ranks results again for an ensemble or a view.
"""
