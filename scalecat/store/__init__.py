"""The disk formats. See docs/formats.md."""
