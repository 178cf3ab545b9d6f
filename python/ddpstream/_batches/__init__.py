"""Samples and batches. The extension module makes them through the names below."""

from .columns import samples_of
from .origins import note_origin
from .rows import Row, stored_time
from .stored import tagged, untagged
from .tokens import Document, as_document, fields_of, own_length, tokens_in
from .trees import copied
from .windows import Group, Padded, Window

__all__ = [
    "Document",
    "Group",
    "Padded",
    "Row",
    "Window",
    "as_document",
    "copied",
    "fields_of",
    "note_origin",
    "own_length",
    "samples_of",
    "stored_time",
    "tagged",
    "tokens_in",
    "untagged",
]
