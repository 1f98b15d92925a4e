"""Cameras, the guard, and the one live loop with its outputs."""
