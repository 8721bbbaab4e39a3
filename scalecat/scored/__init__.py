"""One pass of a model over a pile, and what is read from it: predictions, counts, scores, suggestions, themes."""
