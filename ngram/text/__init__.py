"""Files become sentences, sentences tokens, and tokens ids; and tokens become text again."""
