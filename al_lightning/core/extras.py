"""Optional dependencies, imported with a message that says how to get them."""

from importlib import import_module
from typing import Any


class MissingExtra(ImportError):
    pass


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{purpose} needs the package {error.name or module}. Install it with: pip install "
            f"'.[{extra}]', in al_lightning's folder."
        ) from None
