"""What every other package shares. Imports neither torch nor MuJoCo."""
