"""`ngram chain`: its `commands`, and the `options` that they share."""
