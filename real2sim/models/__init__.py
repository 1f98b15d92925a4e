"""The networks, their checkpoints, and the pipeline from a camera frame to an action. No SB3 or Lightning."""
