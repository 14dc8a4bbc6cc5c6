"""TensorBoard's event files."""

import html
import io
import time
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_STRING
from tensorboard.plugins.text.metadata import create_summary_metadata
from tensorboard.summary.writer.record_writer import RecordWriter

PREFIX = "events.out.tfevents"


class EventFile:
    """One new event file. Each event reaches the disk as it is added, so a killed job keeps its curves.

    With `replace`, the folder's earlier files of the same `part` are deleted.
    """

    def __init__(self, folder: Path, part: str, replace: bool = False):
        folder.mkdir(parents=True, exist_ok=True)
        if replace:
            for old in folder.glob(f"{PREFIX}.*.{part}"):
                old.unlink(missing_ok=True)
        # TensorBoard reads a folder's files in the order of their names.
        name = f"{PREFIX}.{time.time():.6f}.{uuid.uuid4().hex[:8]}.{part}"
        self._records = RecordWriter((folder / name).open("wb"))
        self._write(Event(file_version="brain.Event:2"))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self._records.close()

    def add(self, *values: Summary.Value, step: int = 0) -> None:
        self._write(Event(step=step, summary=Summary(value=values)))

    def scalars(self, values: dict[str, float], step: int = 0) -> None:
        self.add(*(Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()), step=step)

    def markup(self, tag: str, content: str) -> None:
        """Add to the Text tab. Pass users' text through `html_table`."""
        tensor = TensorProto(dtype=DT_STRING, string_val=[content.encode(errors="backslashreplace")])
        self.add(Summary.Value(tag=tag, tensor=tensor, metadata=create_summary_metadata(None, None)))

    def picture(self, tag: str, picture: Image.Image, copy_to: Path | None = None) -> None:
        buffer = io.BytesIO()
        picture.save(buffer, "PNG")
        image = Summary.Image(
            height=picture.height, width=picture.width, encoded_image_string=buffer.getvalue()
        )
        self.add(Summary.Value(tag=tag, image=image))
        if copy_to is not None:
            copy_to.write_bytes(buffer.getvalue())

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        self._records.write(event.SerializeToString())
        self._records.flush()


def html_table(header: Sequence[str], rows: Iterable[Sequence[Any]], notes: Sequence[str] = ()) -> str:
    """A table whose cells stay literal: Markdown leaves the inside of an HTML block alone."""

    def tagged(tag: str, texts: Sequence[Any]) -> str:
        return "".join(f"<{tag}>{html.escape(str(text))}</{tag}>" for text in texts)

    body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
    head = f"<thead><tr>{tagged('th', header)}</tr></thead>"
    return f"<table>{head}<tbody>{body}</tbody></table>{tagged('p', notes)}"
