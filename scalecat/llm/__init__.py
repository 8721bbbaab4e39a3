"""Language models: the client of their servers, and what they are asked."""
