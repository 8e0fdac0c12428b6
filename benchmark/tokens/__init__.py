"""Text as tokens: encoding, batches and prefix trees."""
