"""Tokens, vocabulary and tf-idf."""
