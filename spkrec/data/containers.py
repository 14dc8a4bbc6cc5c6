"""Opening audio and video containers with FFmpeg, in such a way that it can open nothing else."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from spkrec.errors import InputError

if TYPE_CHECKING:
    from av.container import InputContainer

# Formats that hold their own data. Playlists (hls, dash, concat, sdp, ...) name other files and hosts.
FORMATS = (
    "mov,matroska,avi,ogg,mp3,aac,flac,wav,w64,aiff,au,caf,nistsphere,shn,asf,amr,ac3,wv,flv,mpeg,mpegts"
)
PLAYLIST_OPENINGS = (b"#extm3u", b"ffconcat", b"[playlist]", b"<?xml", b"<mpd", b"<asx", b"v=0", b"file ")


@contextmanager
def open_container(path: Path, wav_end: int | None = None) -> Iterator["InputContainer"]:
    """Yield a PyAV container. Errors, also those of decoding, become an InputError that names `path`.

    With `wav_end`, a WAV file's samples are read up to that byte, whatever size its header states.
    """
    import av

    try:
        with path.open("rb") if wav_end is None else _ShortenedFile(path, wav_end) as file:
            if file.read(64).lstrip(b"\xef\xbb\xbf \r\n").lower().startswith(PLAYLIST_OPENINGS):
                raise UnreadableError(path, "it is a playlist, not a recording; name the recording itself")
            file.seek(0)
            options = {"format_whitelist": FORMATS, "protocol_whitelist": "none"}
            if wav_end is not None:
                options["ignore_length"] = "1"
            with av.open(file, "r", container_options=options) as container:
                yield container
    except (av.FFmpegError, EOFError) as error:
        raise UnreadableError(path, "it is not audio or video, or it is damaged or cut off") from error
    except OSError as error:
        raise UnreadableError(path, f"it cannot be read ({error.strerror})") from error


class _ShortenedFile(io.FileIO):
    """A file that seems to end after `size` bytes."""

    def __init__(self, path: Path, size: int) -> None:
        super().__init__(path)
        self.size = size

    def read(self, count: int | None = -1, /) -> bytes:
        left = max(self.size - self.tell(), 0)
        return super().read(left if count is None or count < 0 else min(count, left))

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return super().seek(self.size + offset) if whence == io.SEEK_END else super().seek(offset, whence)


class UnreadableError(InputError):
    """A file that cannot be used. `cause` omits the path, so a caller can name the manifest's row instead."""

    def __init__(self, path: Path, cause: str):
        super().__init__(path, cause)  # both, so that it can be pickled back from a worker
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


def time_zero(container: "InputContainer") -> float:
    """The timestamp in seconds of the first audio sample, from which a recording's times count."""
    stream = (container.streams.audio or container.streams.video)[0]
    return float((stream.start_time or 0) * (stream.time_base or 0))
