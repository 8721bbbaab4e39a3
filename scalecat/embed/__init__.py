"""Pretrained sentence encoders: finding one, and running it on texts."""
