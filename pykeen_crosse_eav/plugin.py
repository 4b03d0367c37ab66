"""What PyKEEN's entry points load: the datasets, and with them the registration of all else."""

from .datasets.fb24k import FB24k
from .datasets.people import People
from .registration import register

__all__ = ["FB24k", "People"]

register()
