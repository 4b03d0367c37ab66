"""The EAV training loop, its objectives and optimiser, and the presets."""

from ..registration import register

register()
