"""Give a trained model further facts, and take facts from it, without training it again."""
