"""Interactions, the models made of them, and the correlations that models add to their scores."""

from ..registration import register

register()
