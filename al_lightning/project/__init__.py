"""A folder of images, labeled by people over several rounds: what the command line works on."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from al_lightning.project.classifier import load_classifier

__all__ = ["load_classifier"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `status` and `export` start without torch.
    if name == "load_classifier":
        from al_lightning.project.classifier import load_classifier

        return load_classifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
