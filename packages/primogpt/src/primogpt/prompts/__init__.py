"""What a model is asked and how it answers, as text and as tokens."""
