"""Text to equations and queries, and equations back to text. Text is parsed, never executed."""
