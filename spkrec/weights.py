"""Published weights: downloaded once, checked against their digest, and read without running code."""

import hashlib
import os
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import torch
from torch import Tensor

from spkrec.errors import InputError

HUB = "https://www.modelscope.cn"


def models_folder() -> Path:
    return Path(os.environ.get("SPKREC_MODELS") or Path(torch.hub.get_dir()) / "spkrec").expanduser()


@dataclass(frozen=True)
class Weights:
    """A torch checkpoint on ModelScope."""

    model: str
    revision: str
    file: str
    sha256: str

    @property
    def url(self) -> str:
        return f"{HUB}/api/v1/models/{self.model}/repo?Revision={self.revision}&FilePath={self.file}"

    def fetch(self) -> Path:
        """The file in the models' folder, which is downloaded only if it is not there."""
        path = models_folder() / self.file
        if not path.is_file():
            self._download(path)
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                raise InputError(
                    f"{path} is not the published file, whose SHA-256 is {self.sha256}; "
                    "delete it to download it again"
                )
        return path

    def load(self) -> dict[str, Tensor]:
        return torch.load(self.fetch(), map_location="cpu", weights_only=True)

    def _download(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(self.url, str(path), hash_prefix=self.sha256)
        except (OSError, HTTPException, RuntimeError) as error:  # RuntimeError means a wrong digest
            raise InputError(
                f"cannot download {self.file} ({error}); get it from {self.url} and save it as {path}, "
                "or set SPKREC_MODELS to a folder that holds it"
            ) from error
