"""What users call: `train`, `load`, `Model` and the rest of the names in `ngram`.

Each call checks its arguments and hands the work to the stages. `model` joins the groups of methods
in `counting`, `scoring`, `decoding`, `writing` and `sampling`, over the predictors in `base`.
`results` has the shapes of JSON results, and `rehearsal` the calls that `ngram compile` makes.
"""
