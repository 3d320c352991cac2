"""SIFT-Flow: `SemanticLabels/*.mat` hold 1 to 33 under the key `S`, and 0 for void."""

from mmseg_iboxcla.annotations.builder import AnnotationBuilder
from mmseg_iboxcla.fileio.directory_listing import get_stem, normalize_name
from mmseg_iboxcla.structures.records import MaskEncoding, MaskFile

_CLASS_NAMES = (
    'awning balcony bird boat bridge building bus car cow crosswalk desert door fence field grass '
    'moon mountain person plant pole river road rock sand sea sidewalk sign sky staircase '
    'streetlight sun tree window'
)
_ENCODING = MaskEncoding(
    'exact', {(k, k, k): name for k, name in enumerate(_CLASS_NAMES.split(), start=1)}, ((0, 0, 0),)
)


def _list_label_files(builder: AnnotationBuilder) -> list[str]:
    files = filter(builder.images.find_by_stem, builder.labels.list_files('.mat'))
    return [file for file in files if 'geolabels/' not in normalize_name(file)]


def matches_format(builder: AnnotationBuilder) -> bool:
    return bool(_list_label_files(builder))


def read_records(builder: AnnotationBuilder) -> None:
    builder.has_background = False
    builder.declare_mask_classes(_ENCODING)
    test_stems = {
        get_stem(line.replace('\\', '/'))
        for file in builder.labels.directory.list_files('.txt')
        if normalize_name(get_stem(file)) == 'testset1'
        for _, line in builder.labels.read_lines(file)
    }
    for file in _list_label_files(builder):
        with builder.problems.catch_errors(file):
            record = builder.add_sidecar_record(file)
            record.mask = MaskFile(record.source, _ENCODING)
            record.split = 'test' if get_stem(file) in test_stems else record.split
