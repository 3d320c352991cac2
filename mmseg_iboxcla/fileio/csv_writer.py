"""Write CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO


class CsvWriter:
    """Stream rows to a CSV file, escaping cells that a spreadsheet would evaluate as formulas."""

    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        self._writer = csv.DictWriter(file, columns, extrasaction='ignore')
        self._writer.writeheader()

    def write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self._writer.writerows({key: _format_cell(value) for key, value in r.items()} for r in rows)


def _format_cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(('=', '+', '-', '@', '\t', '\r')):
        return f"'{value}"
    return round(value, 6) if isinstance(value, float) else value
