"""A DICOM file as an image."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from al_lightning.core.extras import require

_GREY = ("MONOCHROME1", "MONOCHROME2")


class Dicom:
    """Reads the header at once, and the pixels on demand."""

    def __init__(self, path: Path) -> None:
        self._pydicom = require("pydicom", "dicom", "Reading DICOM files")
        # Old files lack the preamble and the transfer syntax.
        self._data = data = self._pydicom.dcmread(path, defer_size=4096, force=True)
        if not all(data.get(each) for each in ("Rows", "Columns", "PhotometricInterpretation")):
            raise ValueError("the DICOM file holds no image")
        if "TransferSyntaxUID" not in data.file_meta:
            data.file_meta.TransferSyntaxUID = self._syntax(*data.original_encoding)
        self.size: tuple[int, int] = (data.Columns, data.Rows)
        # The first slice of a volume is often empty.
        self._frame = int(data.get("NumberOfFrames") or 1) // 2
        self._bits = data.get("BitsStored") or data.BitsAllocated
        self._signed = bool(data.get("PixelRepresentation"))
        self.deep: bool = data.PhotometricInterpretation in _GREY and (
            self._bits != 8 or self._signed or self._rescaled(np.arange(2)).tolist() != [0, 1]
        )

    def image(self) -> Image.Image:
        """Grey values are in the modality's units, and larger ones are brighter."""
        data, pixels = self._data, self._pydicom.pixels
        values, bits = pixels.pixel_array(data, index=self._frame), self._bits
        if data.PhotometricInterpretation in _GREY:
            values = self._rescaled(values).astype(np.float32)
            if data.PhotometricInterpretation == "MONOCHROME1":
                stored_range = np.array([0, 2**bits - 1]) - self._signed * 2 ** (bits - 1)
                values = float(self._rescaled(stored_range).sum()) - values
            return Image.fromarray(values if self.deep else values.astype(np.uint8))
        if data.PhotometricInterpretation == "PALETTE COLOR":
            values = pixels.apply_color_lut(values, data)
            bits = 8 * values.itemsize
        return Image.fromarray((values >> max(bits - 8, 0)).astype(np.uint8))

    def _syntax(self, implicit: bool, little_endian: bool) -> Any:
        uid = self._pydicom.uid
        if implicit:
            return uid.ImplicitVRLittleEndian
        return uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian

    def _rescaled(self, values: Any) -> Any:
        rule = self._data
        # Enhanced files keep the rule for all frames, or for each, in a group.
        for groups, row in (("Shared", 0), ("PerFrame", self._frame)):
            if found := self._data.get(f"{groups}FunctionalGroupsSequence"):
                rule = (found[row].get("PixelValueTransformationSequence") or [rule])[0]
        return self._pydicom.pixels.apply_modality_lut(values, rule)
