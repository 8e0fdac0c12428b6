"""Forward passes: predicting, decoding, and reading or editing hidden states."""
