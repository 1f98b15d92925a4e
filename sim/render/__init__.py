"""A batched software renderer for MuJoCo models. It needs no OpenGL."""
