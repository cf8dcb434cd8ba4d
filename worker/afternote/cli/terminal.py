"""Makes text from messages and files safe for the commands to print."""

import re

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with a space for each control character but the line feed."""
    return _CONTROL.sub(" ", text)
