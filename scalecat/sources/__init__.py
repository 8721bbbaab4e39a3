"""Files to Arrow tables of (id, text, label), and those to a corpus."""
