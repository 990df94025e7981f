"""A trained model on disk: a folder with its ONNX models and a manifest."""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError, field_validator

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.features import known_features
from shelfcast.models.core.forecasting.tree_inputs import known_tree_inputs
from shelfcast.schemas import formats
from shelfcast.schemas.errors import ShelfcastError

STARTER = Path(__file__).with_name("starter")
MANIFEST, NETWORK, WEIGHTS = FILES = ("manifest.json", "model.onnx", "weights.npz")
TREES, INTRADAY = _OPTIONAL = ("trees.onnx", "intraday.onnx")
PACKAGED_INTRADAY = STARTER / INTRADAY
MAX_BYTES = 64 << 20
_RETRAIN = "Write a new bundle with `shelfcast train`."


class UnknownFeatureError(ShelfcastError):
    """The bundle is sound, but another release trained it."""


class _Format(BaseModel):
    format: int


class Manifest(_Format):
    feature_version: int = 1  # Format 1 requires it. It decides nothing.
    # Each input's name and width, in order.
    features: dict[str, int]
    # Whether each optional group of features was kept.
    groups: dict[str, bool]
    levels: list[float]
    # The sorted hashes of the ids that have an embedding.
    item_keys: list[int]
    store_keys: list[int]
    training: dict[str, Any]
    metrics: dict[str, float]
    versions: dict[str, str]
    sha256: dict[str, str]
    # Each voice's weight before anything is learnt online. With none, the network speaks alone.
    voices: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    # The trees' inputs in order, if there are trees.
    tree_inputs: list[str] = []

    @field_validator("voices")
    @classmethod
    def _has_network(cls, weights: dict[str, float]) -> dict[str, float]:
        if weights.get("network") == 0:
            raise ValueError("the network needs a weight, as it alone covers every day")
        return weights


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: Mapping[str, bytes]

    def __post_init__(self) -> None:
        needed = self.manifest.features | dict.fromkeys(self.manifest.tree_inputs, 1)
        known = known_features()
        if self.manifest.tree_inputs:
            known = known | dict.fromkeys(known_tree_inputs(), 1)
        for feature, width in needed.items():
            if width != (ours := known.get(feature)):
                fault = f"with width {width}, not {ours}" if ours else "which this release lacks"
                raise UnknownFeatureError(
                    f"Model {self.name} needs the feature {feature}, {fault}. "
                    "Run the release of Shelfcast that trained it, or a later one."
                )

    @property
    def name(self) -> str:
        """A short hash of the models, their ids and weights. Logs and checkpoints hold it."""
        decisive = {"sha256", "item_keys", "store_keys", "voices", "tree_inputs"}
        # Without the defaults, a bundle of format 1 keeps the name that it had.
        described = self.manifest.model_dump_json(include=decisive, exclude_defaults=True)
        return _digest(described.encode())[:12]

    @property
    def intraday(self) -> bytes:
        """The light step's model: the bundle's own, or else the packaged one."""
        return self.files.get(INTRADAY) or PACKAGED_INTRADAY.read_bytes()

    @classmethod
    def build(
        cls,
        network: bytes,
        weights: Mapping[str, Array],
        trees: bytes | None = None,
        intraday: bytes | None = None,
        **manifest: Any,
    ) -> "Bundle":
        """`weights` are the network's again, for later training to start from."""
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **weights)
        given = {NETWORK: network, WEIGHTS: packed.getvalue(), TREES: trees, INTRADAY: intraday}
        files = {name: content for name, content in given.items() if content is not None}
        described = Manifest(
            format=formats.BUNDLE.version,
            sha256={name: _digest(content) for name, content in files.items()},
            **manifest,
        )
        return cls(described, files | {MANIFEST: described.model_dump_json(indent=1).encode()})

    @classmethod
    def read(cls, path: Path | str | None = None) -> "Bundle":
        """The packaged starter by default, and by that name unless a folder has it."""
        folder = STARTER if path is None else Path(path)
        if folder == Path(STARTER.name) and not folder.exists():
            folder = STARTER
        names = [*FILES, *(name for name in _OPTIONAL if (folder / name).is_file())]
        for name in names:
            if not (folder / name).is_file():
                raise ShelfcastError(
                    f"{folder} is not a model bundle: it has no {name}. "
                    "Name a folder that `shelfcast train` wrote."
                )
            if (folder / name).stat().st_size > MAX_BYTES:
                raise ShelfcastError(f"{folder / name} is over {MAX_BYTES >> 20} MiB. {_RETRAIN}")
        return cls._checked({name: (folder / name).read_bytes() for name in names}, str(folder))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Bundle":
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                names = [*FILES, *(name for name in _OPTIONAL if name in archive.namelist())]
                files = {name: archive.open(name).read(MAX_BYTES) for name in names}
        except (zipfile.BadZipFile, KeyError) as error:
            raise ShelfcastError(f"The model bundle is damaged ({error}). {_RETRAIN}") from None
        return cls._checked(files, "The model bundle")

    @classmethod
    def _checked(cls, files: dict[str, bytes], source: str) -> "Bundle":
        try:
            formats.BUNDLE.check(_Format.model_validate_json(files[MANIFEST]).format)
            manifest = Manifest.model_validate_json(files[MANIFEST])
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "the file"
            raise ShelfcastError(
                f"{source} has an unreadable {MANIFEST} ({place}: {fault['msg']}). {_RETRAIN}"
            ) from None
        names = [NETWORK, WEIGHTS, *(name for name in _OPTIONAL if name in manifest.sha256)]
        for name in names:
            if _digest(files.get(name, b"")) != manifest.sha256.get(name):
                raise ShelfcastError(
                    f"{source} is damaged: {name} does not match the hash in its manifest. "
                    "Copy the bundle again."
                )
        return cls(manifest, {name: files[name] for name in (MANIFEST, *names)})

    def weights(self) -> dict[str, Array]:
        return dict(np.load(io.BytesIO(self.files[WEIGHTS]), allow_pickle=False))

    def to_bytes(self) -> bytes:
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name in sorted(self.files):
                archive.writestr(zipfile.ZipInfo(name), self.files[name], zipfile.ZIP_DEFLATED)
        return packed.getvalue()

    def write(self, folder: Path) -> None:
        """The manifest goes last, so a write that is cut short fails the hash check."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in sorted(self.files, key=lambda name: name == MANIFEST):
            (folder / name).write_bytes(self.files[name])
