"""Files to labelled facts, and answers back into files. No model, and no torch."""
