"""Kvasir-SEG's box file: `{stem: {height, width, bbox: [{label, xmin, ymin, xmax, ymax}]}}`."""

from operator import itemgetter
from typing import Any

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.annotations.parsing import parse_corner_box, parse_image_size

_get_corners = itemgetter('xmin', 'ymin', 'xmax', 'ymax')


def _is_kvasir(document: Any) -> bool:
    entries = document.values() if isinstance(document, dict) else ()
    return any(isinstance(entry, dict) and 'bbox' in entry for entry in entries)


def matches_format(builder: AnnotationBuilder) -> bool:
    return builder.labels.has_document('.json', _is_kvasir)


def read_records(builder: AnnotationBuilder) -> None:
    for file, document in builder.labels.iter_documents('.json', _is_kvasir):
        # The file covers all 1,000 images, and the usual training split has 900 of them.
        stems = [stem for stem in document if builder.images.index.find(stem, label_file=file)]
        if missing_count := len(document) - len(stems):
            root = builder.images.directory.root
            cause = f'{missing_count} of its {len(document)} images are not in {root}.'
            builder.problems.add(file, f'{cause} If unexpected, set --images.', fatal=not stems)
        for stem in stems:
            with builder.problems.catch_errors(file, context=stem):
                entry = document[stem]
                record = builder.add_listed_record(stem, file)
                record.size = parse_image_size(entry.get('width'), entry.get('height'))
                boxes = entry['bbox']
                record.boxes = tuple(parse_corner_box(_get_corners(b), b['label']) for b in boxes)
