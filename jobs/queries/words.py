"""Searching by part of a name: every word must be there, in any order and in either case."""

from django.db.models import Q

MOST_WORDS = 8


def parts_of(words: str) -> list[str]:
    """A slash separates words too, so `bill/rep` finds `billing/report`."""
    return words.replace("/", " ").split()[:MOST_WORDS]


def has_word(word: str, *columns: str) -> Q:
    return Q(*((f"{column}__icontains", word) for column in columns), _connector=Q.OR)


def has_words(words: str, *columns: str) -> Q:
    """No index serves this, so a page or the API reads a bounded number of rows with it."""
    return Q(*(has_word(word, *columns) for word in parts_of(words)))
