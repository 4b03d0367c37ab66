"""Tensors in, tensors out. Nothing here knows PyKEEN or any model."""
