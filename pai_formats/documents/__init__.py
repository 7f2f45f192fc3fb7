"""One careful way to read the YAML that people write, with errors that name the line.

No message quotes a line of the file, or the value of a key that looks like a secret.
"""

from pai_formats.documents.document import Document, KeyPath, Node
from pai_formats.documents.parsing import parse_yaml, parse_yaml_stream, read_yaml
from pai_formats.documents.text import MAX_BYTES, decode_text, read_text
from pai_formats.documents.validation import Text, nearest, validate

__all__ = [
    "MAX_BYTES",
    "Document",
    "KeyPath",
    "Node",
    "Text",
    "decode_text",
    "nearest",
    "parse_yaml",
    "parse_yaml_stream",
    "read_text",
    "read_yaml",
    "validate",
]
