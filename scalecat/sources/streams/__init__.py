"""Bytes, before any format: decoded, and cut into chunks of whole lines."""
