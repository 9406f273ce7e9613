"""A parser for the multipart form of POST /v1/scan."""

import io
import re
from contextlib import suppress
from email.errors import MessageError
from email.header import decode_header, make_header
from typing import cast

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from bater.core.errors import InputError
from bater.deploy.inputs import Found
from bater.deploy.server.limits import require_count

_USAGE = "Send each image as a multipart file in a field named `file`, as curl -F file=@a.jpg does."
_ENCODED_WORDS = re.compile(r"(=\?[\w-]+\?[BbQq]\?[^?\s]*\?=\s*)+", re.ASCII)


def read_uploads(content_type: str, body: bytes, max_files: int) -> list[Found]:
    """Return the name and bytes of each file in a form. Other parts are refused, so none passes unscanned."""
    kind, parameters = parse_options_header(content_type)
    if kind.lower() != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise InputError(f"The body is not a multipart form. {_USAGE}")
    found: list[Found] = []
    ended = False

    def on_field(field: Field) -> None:
        raise InputError(f"A part of the form is text, with no file name. No URL is fetched. {_USAGE}")

    def on_file(file: File) -> None:
        if file.field_name != b"file":
            raise InputError(f"A file's field has another name. {_USAGE}")
        require_count(len(found) + 1, max_files)
        found.append((_decode_name(file.file_name or b""), cast(io.BytesIO, file.file_object).getvalue()))

    def on_end() -> None:
        nonlocal ended
        ended = True

    try:
        in_memory = {"MAX_MEMORY_FILE_SIZE": len(body)}
        boundary = parameters[b"boundary"]
        parser = FormParser("multipart/form-data", on_field, on_file, on_end, boundary, config=in_memory)
        parser.write(body)
        parser.finalize()
    except FormParserError as error:
        raise InputError(f"The multipart form is damaged: {error}") from None
    if not ended:
        raise InputError("The multipart form is cut short: its last boundary is missing.")
    if not found:
        raise InputError(f"The form holds no file. {_USAGE}")
    return found


def _decode_name(sent: bytes) -> str:
    """Return a file's name as text. .NET sends one that is not ASCII in the encoding of RFC 2047."""
    name = sent.decode(errors="surrogateescape")
    if _ENCODED_WORDS.fullmatch(name):
        with suppress(ValueError, LookupError, MessageError):
            return str(make_header(decode_header(name)))
    return name
