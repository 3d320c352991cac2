"""Read label files as text, JSON and XML."""

import json
import os
import re
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import ftfy
from defusedxml import DefusedXmlException, ElementTree

from mmseg_iboxcla.errors import FileError

MAX_LABEL_BYTES = 2**30

# Western European text has no run of three non-ASCII characters, and few non-ASCII symbols.
_NON_WESTERN_TEXT = re.compile(r'[^\0-\x7f]{3}|[^\0-\x7fÀ-ÖØ-öø-ÿ\xa0°µ²©®€\u2013-\u2026]')


def read_bytes(path: str, max_bytes: int = -1) -> bytes:
    try:
        with open(path, 'rb') as file:
            if os.fstat(file.fileno()).st_size > MAX_LABEL_BYTES:
                raise FileError(path, 'the label file is over the limit of 1 GiB. Split it up.')
            return file.read(max_bytes)
    except OSError as error:
        raise FileError(path, f'{error.strerror}. Make the file readable.') from error


def read_text(path: str) -> str:
    """Read UTF-8, UTF-16 or Windows-1252 text."""
    text, encoding = ftfy.guess_bytes(read_bytes(path))
    if not encoding.startswith('utf') and (match := _NON_WESTERN_TEXT.search(text)):
        line = text.count('\n', 0, match.start()) + 1
        raise FileError(path, 'the text encoding is unknown. Save the file as UTF-8.', line)
    return text.lstrip('\ufeff')


def read_head(path: str) -> str:
    """Read the ASCII characters of the first 16 KiB, for format detection."""
    return read_bytes(path, 16384).decode('ascii', 'ignore').replace('\0', '')


def read_lines(path: str) -> list[tuple[int, str]]:
    """Return `(line number, text)` for the lines that are neither blank nor `#` comments."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), start=1)
    return [(number, line) for number, line in lines if line and not line.startswith('#')]


def read_json(path: str) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        cause = f'this is not valid JSON ({error}). Export it again.'
        raise FileError(path, cause, getattr(error, 'lineno', None)) from error


def read_xml(path: str) -> Element:
    try:
        return ElementTree.fromstring(read_text(path).lstrip())
    except ParseError as error:
        cause = f'this is not valid XML ({error}). Export it again.'
        raise FileError(path, cause, error.position[0]) from error
    except DefusedXmlException as error:
        cause = 'XML entities are never expanded. Remove the <!DOCTYPE> block.'
        raise FileError(path, cause) from error
