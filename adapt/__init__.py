"""CycleGAN training: critics, losses and the Lightning module."""
