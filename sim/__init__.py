"""Built-in scenes, batched physics and rendering. Importing it registers the Gymnasium environments."""

import gymnasium

gymnasium.register("real2sim/Insertion-v0", "real2sim.sim.gym_env:SceneEnv", kwargs={"scene": "insertion"})
gymnasium.register("real2sim/Grasp-v0", "real2sim.sim.gym_env:SceneEnv", kwargs={"scene": "grasp"})
