"""Identify the patient and the video of each image, from label files or else from names."""

import re
from collections.abc import Iterable

from mmseg_iboxcla.annotations.splits import parse_split_name
from mmseg_iboxcla.structures.records import Record

_PATIENT_WORDS = r'case|patient|subject'
_VIDEO_WORDS = r'seq(?:uence)?|vid(?:eo)?|clip'
_PATIENT_IN_NAME = re.compile(rf'(?<![a-z])(?:{_PATIENT_WORDS})[ _-]?\d+(?=[ _/-]|$)', re.I)
_VIDEO_DIRECTORY = re.compile(rf'(?<![a-z])(?:{_VIDEO_WORDS})[ _-]?\d+', re.IGNORECASE)
_VIDEO_IN_STEM = re.compile(
    rf'(.*?(?:{_VIDEO_WORDS}|{_PATIENT_WORDS})[ _-]?\d+)[ _-].*\d'  # seq12_003
    r'|(.+[_.](?:mp4|avi|mov|mkv))[ _-]\d+'  # exam_mp4-12, as Roboflow names frames
    r'|(.+)[ _-]frame[ _-]?\d+'
    r'|(.+)\.rf\.[0-9a-f]+$',  # Roboflow's augmented copies of one image
    re.IGNORECASE,
)
_FRAME_NUMBER = re.compile(r'(?:frame|img|image)?[ _-]?\d+', re.IGNORECASE)
_NUMBERED_STEM = re.compile(r'(.*\d.*)[ _-]\d+(?:\.0)?')
_RECORDING_NAME = re.compile(rf'[\d _-]+|.*(?:{_VIDEO_WORDS}|{_PATIENT_WORDS}).*', re.IGNORECASE)


def declare_group(record: Record, patient: object = None, video: object = None) -> None:
    """Set the patient and the video that a label file states. `None` or '' states none."""
    if patient not in (None, ''):
        record.patient, record.has_declared_group = str(patient), True
    if video not in (None, ''):
        record.video, record.has_declared_group = str(video), True


def infer_video_id(name: str) -> str | None:
    """Infer a video id from a name such as `seq3/a`, `seq3_012`, `exam/12` or `7-1/7-1_12`."""
    directory, slash, stem = name.rpartition('/')
    parent = directory.rpartition('/')[2]
    if _VIDEO_DIRECTORY.search(parent):
        return directory
    if not _FRAME_NUMBER.fullmatch(stem):
        if video := _VIDEO_IN_STEM.match(stem):
            return directory + slash + video[video.lastindex or 1]
        numbered = _NUMBERED_STEM.fullmatch(stem)
        if not (numbered and parent.startswith(numbered[1])):
            return None
    return directory if parent and not parse_split_name(parent) else None


def infer_patient_id(name: str) -> str | None:
    """Infer a patient id from a name such as `patient3/left` or `case12_1/0001`."""
    match = _PATIENT_IN_NAME.search(name)
    return name[: match.end()] if match else None


def finalize_inferred_groups(records: Iterable[Record]) -> None:
    """Infer patients, and discard a group that is only the directory of all training images."""
    inferred = [record for record in records if not record.has_declared_group]
    for record in inferred:
        record.patient = record.patient or infer_patient_id(record.name)
    training = [record for record in inferred if record.split in (None, 'train')]
    has_one_patient = len({record.patient for record in training}) == 1
    has_one_video = len({record.video for record in training}) == 1
    for record in training if has_one_patient or has_one_video else ():
        directory = record.name.rpartition('/')[0]
        is_recording = _RECORDING_NAME.fullmatch(directory.rpartition('/')[2])
        if has_one_video and record.video == directory and not is_recording:
            record.video = None
        if has_one_patient:
            record.patient = None
