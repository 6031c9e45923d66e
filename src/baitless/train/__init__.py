"""Packing, masking, optimizers, the loop, checkpoints, stages and export. Loads torch."""
