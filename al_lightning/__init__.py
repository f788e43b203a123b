"""Semi-supervised active learning for PyTorch Lightning."""

from typing import TYPE_CHECKING

from al_lightning.core.lazy import exports

__all__ = ["Learner", "select"]

if TYPE_CHECKING:
    from al_lightning.learner import Learner
    from al_lightning.selection.standalone import select
else:
    __getattr__ = exports(__name__, Learner="learner", select="selection.standalone")
