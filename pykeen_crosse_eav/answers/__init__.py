"""From a trained model's scores to answers: candidates, probabilities and completion, all by id."""

from ..registration import register

register()
