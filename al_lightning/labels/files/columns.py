"""The column names that mean something, each group in order of preference."""

import re

from al_lightning.core.text import loosen

SURE_IDS = ("sample_id", "image", "file", "filename", "file_name", "path")
"""These name the sample. The other ids may also be row numbers, or refer to something else."""
IDS = (
    *SURE_IDS,
    *("image_path", "img_path", "file_path", "filepath", "image_file", "image_filename"),
    *("image_name", "imagename", "img_name", "fname", "img", "image_id", "imageid", "img_id"),
    *("name", "image_url", "img_url", "url", "id"),
)
LABELS = ("label", "class", "category", "choice")
AUTHORS = (
    "by",
    "annotator",
    "labeler",
    "labeller",
    "labeled_by",
    "labelled_by",
    "rater",
    "completed_by",
)
REQUESTS = ("al_request", "al_round")
OURS = (*REQUESTS, "al_key", "new_class", "suggestion")
MODEL_OUTPUT = ("prediction", "predicted", "pred", "confidence", "probability", "score")
LABEL_STUDIO = "annotation_id"
"""Only its flat exports have this column."""
TIMES = ("labeled_at", "labelled_at")
LABEL_STUDIO_TIMES = ("updated_at", "created_at")
MEANINGFUL = frozenset(
    (
        *(*IDS, *LABELS, *AUTHORS, *OURS, *MODEL_OUTPUT, *TIMES, *LABEL_STUDIO_TIMES),
        *(LABEL_STUDIO, "time", "use", "ground_truth"),
    )
)
FIELD = "field "
"""With a number, it stands for a field of the sample. No column's name has a space."""

_GAPS = re.compile(r"[ -]")


def column_name(cell: str) -> str:
    return _GAPS.sub("_", loosen(cell))
