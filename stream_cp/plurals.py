"""Counts in messages, with the noun in the right number."""


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """The count and its noun. The plural is the singular with an s, unless it is given.

    >>> counted(1, "record"), counted(1200, "record"), counted(1, "class has", "classes have")
    ('1 record', '1,200 records', '1 class has')
    """
    return f"{count:,} {singular if count == 1 else plural or f'{singular}s'}"
