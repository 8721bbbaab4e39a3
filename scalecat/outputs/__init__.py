"""The files that commands write for people and for other programs."""
