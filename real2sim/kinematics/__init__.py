"""Forward and inverse kinematics, of a simulated model in batches and of a real arm's URDF or MJCF."""
