"""TensorBoard's event files."""

import io
import time
from pathlib import Path
from types import TracebackType
from typing import Self

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_STRING
from tensorboard.plugins.text.metadata import create_summary_metadata
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from spkrec.reporting.tables import Table


def remove_events(folder: Path, suffix: str, recursive: bool = False) -> None:
    """Delete the folder's event files whose names end in `suffix`."""
    pattern = f"events.out.tfevents.*.{suffix}"
    for old in list(folder.rglob(pattern) if recursive else folder.glob(pattern)):
        old.unlink(missing_ok=True)


class EventFile:
    """One new event file, whose name ends in `suffix`. It replaces the folder's earlier ones that do."""

    def __init__(self, folder: Path, suffix: str):
        remove_events(folder, suffix)
        self._writer = EventFileWriter(str(folder.absolute()), filename_suffix=f".{suffix}")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self._writer.close()

    def flush(self) -> None:
        self._writer.flush()

    def add(self, *values: Summary.Value, step: int = 0) -> None:
        self._writer.add_event(Event(wall_time=time.time(), step=step, summary=Summary(value=values)))

    def scalars(self, values: dict[str, float], step: int = 0) -> None:
        self.add(*(Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()), step=step)

    def table(self, tag: str, table: Table) -> None:
        """Add to the Text tab."""
        tensor = TensorProto(dtype=DT_STRING, string_val=[table.html().encode(errors="backslashreplace")])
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
