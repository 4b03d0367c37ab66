"""Evidence for a fact: paths, the analogous cases that support them, and pictures of both."""

from ..registration import register

register()
