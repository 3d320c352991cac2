"""One module per annotation format. Each module implements `AnnotationFormat`."""

from typing import Protocol

from mmseg_iboxcla.annotations.builder import AnnotationBuilder


class AnnotationFormat(Protocol):
    """The interface of a format, which `reader.FORMATS` registers by its `--format` name."""

    def matches_format(self, builder: AnnotationBuilder) -> bool:
        """Return whether a sample of `builder.labels` is in this format, and add no record."""

    def read_records(self, builder: AnnotationBuilder) -> None:
        """Add a record for each labelled image, and each invalid label to `builder.problems`."""
