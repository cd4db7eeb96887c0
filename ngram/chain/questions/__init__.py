"""The methods of `Chain`, a file for each subject.

Each checks its arguments, turns names into positions, calls the arithmetic in `ngram.chain`, and
puts the names back on the answer.
"""
