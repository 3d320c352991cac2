"""Read video frames upright, and write frames with the same timestamps."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from mmseg_iboxcla.errors import FileError

VIDEO_SUFFIXES = (
    *('.mp4', '.m4v', '.mov', '.3gp', '.avi', '.mkv', '.webm', '.wmv', '.asf', '.flv', '.ogv'),
    *('.mpg', '.mpeg', '.vob', '.ts', '.mts', '.m2ts', '.mxf'),
)
_ASF_PROPERTIES_ID = bytes.fromhex('a1dcab8c47a9cf118ee400c00c205365')
_BT709 = 1  # Its code as a matrix, as primaries and as a transfer function, in ITU-T H.273.


class FrameTiming(NamedTuple):
    """A frame's index, `pts` relative to the first frame, and `duration`, in time base units."""

    frame_index: int
    pts: int
    duration: int


class VideoReader:
    """Iterate over `(FrameTiming, RGB pixels)`, with the display rotation applied.

    Iteration stops where the video is damaged, and sets `error`. With no frame at all, it raises.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._container = av.open(str(path.absolute()))
            self._stream = self._container.streams.video[0]
        except (av.FFmpegError, IndexError) as error:
            raise self._make_decode_error(error) from error
        self.time_base = self._stream.time_base or Fraction(1, 90000)
        self.rate = self._stream.guessed_rate or Fraction(25)
        self.frame_count = self._stream.frames or None
        self.pixel_aspect = self._stream.sample_aspect_ratio or Fraction(1)
        self.quarter_turns = 0
        self.error: FileError | None = None

    def _make_decode_error(self, cause: object) -> FileError:
        message = f'the video cannot be read ({cause}). Replace it with an intact copy.'
        return FileError(self.path, message)

    def __iter__(self) -> Iterator[tuple[FrameTiming, np.ndarray]]:
        default_duration = max(1, round(1 / (self.rate * self.time_base)))
        start_pts, timing = None, None
        converter = VideoReformatter()
        try:
            for frame in self._decode_frames():
                start_pts = frame.pts if start_pts is None else start_pts
                pts = 0 if frame.pts is None or start_pts is None else frame.pts - start_pts
                if timing and pts <= timing.pts:  # The container has no usable timestamps.
                    pts = timing.pts + default_duration
                frame_index = timing.frame_index + 1 if timing else 0
                timing = FrameTiming(frame_index, pts, frame.duration or default_duration)
                self.quarter_turns = round(frame.rotation / 90)
                pixels = converter.reformat(frame, format='rgb24').to_ndarray()
                yield timing, np.ascontiguousarray(np.rot90(pixels, self.quarter_turns))
        except (av.FFmpegError, EOFError) as error:
            frame_count = timing.frame_index + 1 if timing else 0
            cause = f'it is truncated or corrupt after {frame_count} frames: {error}'
            self.error = self._make_decode_error(cause)
        finally:
            self._container.close()
        if timing is None:
            raise self.error or self._make_decode_error('it has no frames')

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        """Yield every frame, and then raise `EOFError` if the file is incomplete."""
        end_time, is_tail_corrupt = Fraction(0), False
        # The declared duration covers all streams, and the audio may be the longest.
        for packet in self._container.demux():
            assert packet.stream is not None
            timestamp = packet.dts if packet.pts is None else packet.pts
            if timestamp is not None and packet.time_base:
                # An audio encoder's delay, of up to two packets, counts toward the duration.
                duration = (packet.duration or 0) * (3 if packet.stream.type == 'audio' else 1)
                end_time = max(end_time, (timestamp + duration) * packet.time_base)
            if packet.stream.index == self._stream.index:
                is_tail_corrupt = packet.is_corrupt if packet.size else is_tail_corrupt
                for frame in self._stream.decode(packet):
                    is_tail_corrupt |= frame.is_corrupt
                    yield frame
        if is_tail_corrupt or self._is_data_missing(end_time):
            raise EOFError('the end of the file is missing')

    def _is_data_missing(self, end_time: Fraction) -> bool:
        """Compare the file with the extent that its container declares."""
        file_size, tolerance = self.path.stat().st_size, max(2 / self.rate, Fraction(1, 10))
        match self._container.format.name.partition(',')[0]:
            case 'mov':  # An edit list changes the frame count, but not the sample table.
                return any(e.pos + e.size > file_size for e in self._stream.index_entries)
            case 'avi':
                return end_time < self._stream.frames * self.time_base - tolerance
            case 'matroska' | 'flv' | 'mxf':
                return end_time < (self._container.duration or 0) / av.time_base - tolerance
            case 'mpegts':  # It declares nothing, but its packets have one of three sizes.
                return all(file_size % packet_size for packet_size in (188, 192, 204))
            case 'asf':
                with self.path.open('rb') as file:
                    properties = file.read(2**16).partition(_ASF_PROPERTIES_ID)[2]
                return file_size < int.from_bytes(properties[24:32], 'little')
        return False


class VideoWriter:
    """Write an H.264 MP4 whose frames keep the timestamps of `source`."""

    def __init__(self, path: Path, source: VideoReader) -> None:
        self._source = source
        self._container = av.open(str(path.absolute()), 'w', format='mp4')
        # Without reordered frames, each packet's duration is simply its frame's.
        options = dict(preset='ultrafast', crf='20', bf='0')
        self._stream = self._container.add_stream('libx264', source.rate, options)
        self._stream.time_base = self._stream.codec_context.time_base = source.time_base
        codec = self._stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG
        self._converter = VideoReformatter()
        self._durations: dict[int | None, int] = {}

    def write(self, timing: FrameTiming, pixels: np.ndarray) -> None:
        if timing.frame_index == 0:
            height, width = pixels.shape[:2]
            codec = self._stream.codec_context
            codec.width, codec.height = width, height
            # Chroma subsampling requires an even width and height.
            codec.pix_fmt = 'yuv444p' if width % 2 or height % 2 else 'yuv420p'
            aspect = self._source.pixel_aspect
            codec.sample_aspect_ratio = 1 / aspect if self._source.quarter_turns % 2 else aspect
        frame = self._converter.reformat(
            av.VideoFrame.from_ndarray(pixels, format='rgb24'),
            format=self._stream.codec_context.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        frame.pts, frame.time_base = timing.pts, self._source.time_base
        self._durations[timing.pts] = timing.duration
        self._encode_frame(frame)

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts)
            self._container.mux(packet)

    def close(self) -> None:
        if self._stream.codec_context.is_open:
            self._encode_frame(None)
        self._container.close()
