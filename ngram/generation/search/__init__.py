"""The best sentences.

In: a prompt, or a sentence with blanks. Out: whole sentences, best first.
"""
