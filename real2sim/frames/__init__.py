"""Frames in files: images, folders, videos, ROS bags, LeRobot data sets and recordings."""
