"""A recording's video as upright grey images, placed on the audio's clock by their timestamps."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from spkrec.data.containers import UnreadableError, open_container, time_zero
from spkrec.data.headers import read_header
from spkrec.data.recording import Recording
from spkrec.errors import InputError

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.stream import VideoStream

MAX_PIXELS = 4096 * 2304
MAX_SECONDS = 60.0
MAX_DECODED = 20_000  # images; a minute at 240 a second, and the run-up from a key frame
SHORT_SIDE, LONG_SIDE = 360, 640  # larger images are scaled down to fit
MIN_STEP = 1 / 40  # seconds; lips move too little between closer images, which are dropped


class Video(NamedTuple):
    images: Tensor  # (T, H, W) of uint8: the luma, in which most video spans 16 to 235
    times: Tensor  # (T,), rising, in seconds from the recording's first audio sample


def has_video(recording: Recording) -> bool:
    with _opened(recording) as opened:
        return opened is not None


def read_video(recording: Recording) -> Video | None:
    """The images within the recording's span, after its `edit`; None if it has no video."""
    if recording.edit is not None:
        return recording.edit.apply(replace(recording, edit=None))
    with _opened(recording) as opened:
        if opened is None:
            return None
        container, stream = opened
        return _decode(container, stream, recording.start or 0.0, recording.end)


@contextmanager
def _opened(recording: Recording) -> Iterator["tuple[InputContainer, VideoStream] | None"]:
    """The recording's video track, or None. Cover art is no video. Errors inside name the recording."""
    path = recording.video or recording.source
    try:
        if not isinstance(path, Path) or not (recording.video or read_header(path).in_container):
            yield None
            return
        with open_container(path) as container:
            moving = [s for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
            if recording.video and not moving:
                raise UnreadableError(path, "it has no video track")
            yield (container, moving[0]) if moving else None
    except InputError as error:
        cause = error.cause if isinstance(error, UnreadableError) else error
        separate = f", video {recording.video.name}" if recording.video else ""
        raise InputError(f"{recording.describe()}{separate}: {cause}") from error


def _check_limits(width: int, height: int, seconds: float) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"its {width}×{height} images are too large; scale the video to 4096×2304 or less")
    if seconds > MAX_SECONDS:
        raise InputError(f"its video lasts over {MAX_SECONDS:g} s; cut it, or give the take's start and end")


def _decode(container: "InputContainer", stream: "VideoStream", start: float, end: float | None) -> Video:
    from av.video.reformatter import VideoReformatter

    if not (codec := stream.codec_context) or not stream.time_base:
        raise InputError("its video track cannot be decoded")
    zero = time_zero(container) + start
    span = math.inf if end is None else end - start
    stated = float(stream.duration * stream.time_base) if stream.duration else (container.duration or 0) / 1e6
    _check_limits(codec.width, codec.height, min(stated - start, span))
    codec.thread_count = 1  # several recordings are already decoded in parallel
    codec.options = {"max_pixels": str(2 * MAX_PIXELS)}  # in case the header understates the size
    if start > 0:
        container.seek(int(zero / stream.time_base), stream=stream)
    scaler = VideoReformatter()
    images: list[np.ndarray] = []
    times: list[float] = []
    for count, frame in enumerate(container.decode(stream)):
        if count > MAX_DECODED:
            raise InputError(f"its video has over {MAX_DECODED} images; cut it or lower its rate")
        if frame.time is None:
            raise InputError("its video has no timestamps; convert it to MP4")
        time = frame.time - zero
        if time > span:
            break
        if time < -MIN_STEP or (times and time - times[-1] < MIN_STEP):
            continue
        _check_limits(frame.width, frame.height, time)
        if not images:  # the first image sets the size, which a stream may change part way
            sides = frame.width, frame.height
            scale = min(1, SHORT_SIDE / min(sides), LONG_SIDE / max(sides))
            width, height = (max(round(side * scale), 1) for side in sides)
            turns = round(frame.rotation / 90)
        # Most video is in this format already, so its luma is taken with no conversion.
        luma = scaler.reformat(frame, width, height, "yuv420p", interpolation="AREA").planes[0]
        pixels = np.frombuffer(cast(bytes, luma), np.uint8).reshape(height, -1)[:, :width]
        images.append(np.rot90(pixels, turns).copy())
        times.append(time)
    if not images:
        raise InputError("its video has no image within the recording")
    return Video(torch.from_numpy(np.stack(images)), torch.tensor(times))
