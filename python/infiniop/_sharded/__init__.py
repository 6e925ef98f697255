"""Sampling and scoring on logits that ranks hold a slice of each. All of it imports torch."""
