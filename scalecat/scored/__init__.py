"""One pass of a model over a corpus, and what is read from it: predictions, counts, scores, suggestions, themes."""
