"""Random sentences.

In: a prompt, a way to draw each step, and conditions. Out: sentences that meet them.
Order: `sampler` asks `sources` for walks. Those are plain (`forward`), guided to rare conditions
(`backward`), grown from a rare word (`anchored`) or taken on any predictor (`stepwise`). `choosing`
writes them out, and drops those that break the corpus's `habits` or are `copies` of it.
"""
