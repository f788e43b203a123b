"""For each kind of sample, what turns it into features."""

from al_lightning.inputs.encoders.arrays import ArrayEncoder
from al_lightning.inputs.encoders.base import Encoder
from al_lightning.inputs.encoders.images import ImageEncoder
from al_lightning.inputs.encoders.tables import TableEncoder

__all__ = ["KINDS", "ArrayEncoder", "Encoder", "ImageEncoder", "TableEncoder"]

KINDS: dict[str, type[Encoder]] = {
    each.kind: each for each in (ArrayEncoder, ImageEncoder, TableEncoder)
}
