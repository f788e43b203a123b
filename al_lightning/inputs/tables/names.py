"""What a column's name says about it."""

import re

from al_lightning.core.text import loosen

IDS = ("sample_id", "id", "uuid", "guid", "uid", "编号")
LABELS = ("label", "labels", "target", "class_label", "ground_truth", "gold_label", "标签")
MAYBE_LABELS = ("category", "class", "intent", "intents", "topic", "sentiment", "choice", "类别")
TEXTS = (
    *("text", "texts", "sentence", "title", "subject", "body", "content", "message", "comment"),
    *("comments", "review", "description", "question", "query", "utterance", "tweet", "feedback"),
    *("abstract", "summary", "note", "notes", "prompt", "document", "文本", "内容", "评论"),
)
MODEL_OUTPUT = ("prediction", "predicted", "pred", "predicted_label", "suggestion")
OURS = ("al_request", "al_round", "al_key")
USUAL = frozenset((*IDS, *LABELS, *MAYBE_LABELS, *TEXTS))

_HUMP = re.compile(r"(?<=[a-z0-9])(?=I[dD]\b)")
_GAPS = re.compile(r"[ _.-]+")
_ID = re.compile(r"id_.*|(.*_)?(id|uuid|guid|uid)|(row|item|user|text|doc|sample)id|.*编号")
_DATE = re.compile(
    r"(.*_)?(date|datum|day|time|timestamp|at|on|due|dob|created|opened|closed|updated)|date_.*|.*日期"
)
_ROW_NUMBER = re.compile(r"#|no|nr|row|idx|index|index_level_0|unnamed:_\d+|column_1|序号")


def plain(name: str) -> str:
    """The same for `Ticket ID`, `ticket_id` and `TicketId`."""
    return _GAPS.sub("_", loosen(_HUMP.sub(" ", name.lstrip("\ufeff")))).strip("_") or name.strip()


def names_an_id(name: str) -> bool:
    return bool(_ID.fullmatch(plain(name)))


def names_a_date(name: str) -> bool:
    return bool(_DATE.fullmatch(plain(name)))


def names_row_numbers(name: str) -> bool:
    return bool(_ROW_NUMBER.fullmatch(plain(name)))
