"""Frames in files: images, folders, videos and recordings."""
