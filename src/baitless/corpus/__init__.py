"""Sources, de-duplication, splits and the manifest."""
