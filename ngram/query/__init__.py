"""Tables become scores, next words, completions and samples."""
