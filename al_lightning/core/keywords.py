"""Typing `**options` without hiding their defaults and descriptions from LightningCLI.

Given `typing.Unpack`, its parser reads the TypedDict, which has neither. Given anything else, it
follows the options to the constructor that they are passed to.
"""

from typing import TYPE_CHECKING, Annotated, Any

__all__ = ["Unpack"]

if TYPE_CHECKING:
    from typing import Unpack
else:

    class Unpack:
        def __class_getitem__(cls, options):
            return Annotated[Any, options]
