"""Named views of a corpus, made without labels."""
