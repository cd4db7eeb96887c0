"""`ngram chain`: its `commands` and `questions`, and the `options` that they share."""
