"""Stores phrases as nested dictionaries of word keys, for terms, cues and headings. A value has the empty key."""

from collections.abc import Sequence
from typing import Any

Trie = dict[str, Any]
VALUE = ""


def node_for(trie: Trie, keys: Sequence[str]) -> Trie:
    """The phrase's node, made if it is new."""
    for key in keys:
        trie = trie.setdefault(key, {})
    return trie


def longest(trie: Trie, keys: Sequence[str], start: int) -> tuple[int, Any]:
    """The end and value of the longest phrase at `start`, or `start` and None."""
    end, value = start, None
    for index in range(start, len(keys)):
        node = trie.get(keys[index])
        if node is None:
            break
        trie = node
        if VALUE in node:
            end, value = index + 1, node[VALUE]
    return end, value
