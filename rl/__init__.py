"""The task-mixing environment, and PPO on it."""
