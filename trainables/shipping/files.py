"""The files in a bundle's folder, in today's form whichever release wrote them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from safetensors import SafetensorError

from trainables.errors import InputError
from trainables.upgrade import upgraded_bundle

MANIFEST = "bundle.json"


@dataclass(frozen=True)
class BundleFiles:
    folder: Path
    upgraded: Mapping[str, bytes] = field(default_factory=dict)
    """Those that take the place of what is stored."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (folder / MANIFEST).is_file():
            hint = f"Did you mean {folder / 'best'}?" if (folder / "best").is_dir() else "Give a sweep's best/ folder."
            raise InputError(f"{folder} is not a bundle: it has no {MANIFEST}. {hint}")
        stored = cls(folder)
        try:
            return replace(stored, upgraded=upgraded_bundle(stored.read, str(folder / MANIFEST)))
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            raise stored.damaged(MANIFEST) from None
        except SafetensorError:
            raise stored.damaged("*.safetensors") from None

    def read(self, name: str) -> bytes | None:
        if name in self.upgraded:
            return self.upgraded[name]
        return (self.folder / name).read_bytes() if (self.folder / name).is_file() else None

    def damaged(self, name: str) -> InputError:
        return InputError(f"{self.folder / name} is damaged. Copy the bundle again.")
