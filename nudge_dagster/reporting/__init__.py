"""The pages that people read, from what the warehouse holds."""
