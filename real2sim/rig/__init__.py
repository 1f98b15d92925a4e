"""The stand-in for a real work cell. It shares geometry and physics with the simulator, and nothing of its look."""
