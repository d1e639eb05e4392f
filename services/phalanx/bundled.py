"""Finds the folders that ship with Phalanx, in an installed wheel or in a checkout."""

from pathlib import Path
from typing import Literal


def bundled(folder: Literal["migrations", "proto", "deploy", "examples"]) -> Path:
    package = Path(__file__).resolve().parent
    installed = package / "_bundled" / folder
    return installed if installed.is_dir() else package.parents[1] / folder
