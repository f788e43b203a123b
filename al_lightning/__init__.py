"""Semi-supervised active learning for PyTorch Lightning."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from al_lightning.selection.standalone import select

__all__ = ["select"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts without torch.
    if name == "select":
        from al_lightning.selection.standalone import select

        return select
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
