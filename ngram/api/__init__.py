"""What users call: `train`, `load`, `Model` and the rest of the names in `ngram`.

Each call checks its arguments and hands the work to the stages.
"""
