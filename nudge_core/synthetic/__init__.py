"""A seeded bank with known kinds of customer and planted troubles."""
