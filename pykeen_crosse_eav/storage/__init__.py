"""The saved form of a predictor: a folder with one JSON file and one safetensors file, and no pickle."""

from .contents import Stored, load, remake, save
from .folder import check_destination, naming_damage

__all__ = ["Stored", "check_destination", "load", "naming_damage", "remake", "save"]
