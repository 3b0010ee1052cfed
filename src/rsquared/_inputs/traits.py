"""Tell containers apart by what their types can do."""

import functools
from typing import Any


def offers(data: Any, *attributes: str) -> bool:
    """Asks the type, and only once: a data frame takes long to find that it lacks an attribute."""
    kind: type = type(data)
    return type_offers(kind, *attributes)


@functools.lru_cache(maxsize=1024)
def type_offers(kind: type, *attributes: str) -> bool:
    return all(hasattr(kind, each) for each in attributes)
