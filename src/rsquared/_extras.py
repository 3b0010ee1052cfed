"""Import what an extra installs, or say how to install it."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, from rsquared's extra {extra!r}. In a clone of rsquared, "
            f"run: pip install '.[{extra}]'",
            name=error.name,
        ) from None
