"""Reads attached documents into text. `text.text_of` is the way in, and each format has a module."""
