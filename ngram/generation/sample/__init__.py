"""Random sentences.

In: a prompt, a way to draw each step, and conditions. Out: sentences that meet them.
Order: `forward` walks and rejects, `backward` guides the walks if too few pass, and `sampling`
writes the text.
"""
