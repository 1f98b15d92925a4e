"""Describing a work cell: measuring its camera, and editing its scene file."""
