"""Forward and inverse kinematics of a MuJoCo model, for a batch of states."""
