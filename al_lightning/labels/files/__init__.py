"""Label files as people have them: sheets, exports of labeling tools, and class folders."""

from al_lightning.core.text import SKIP
from al_lightning.labels.files.own_columns import OwnColumns, field_header
from al_lightning.labels.files.plain_ids import PlainIds
from al_lightning.labels.files.reading import read_labels
from al_lightning.labels.files.rows import Known, LabelFile, Row
from al_lightning.labels.files.sample_names import SampleNames, SeveralFit, position_in
from al_lightning.labels.files.writing import as_csv, spellings

__all__ = [
    "SKIP",
    "Known",
    "LabelFile",
    "OwnColumns",
    "PlainIds",
    "Row",
    "SampleNames",
    "SeveralFit",
    "as_csv",
    "field_header",
    "position_in",
    "read_labels",
    "spellings",
]
