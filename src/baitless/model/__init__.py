"""The encoder, its heads and its weight mappings. Loads torch."""
