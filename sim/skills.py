"""The one place where the simulator asks which skill a scene has."""

from real2sim.core.scene import Scene
from real2sim.sim.grasp import GraspWorld
from real2sim.sim.grasp_coach import GraspCoach
from real2sim.sim.insertion import InsertionWorld
from real2sim.sim.insertion_coach import InsertionCoach
from real2sim.sim.world import Coach, World


def make_world(scene: Scene, count: int) -> tuple[World, Coach]:
    if scene.grasp:
        return (table := GraspWorld(scene, count)), GraspCoach(table)
    return (hole := InsertionWorld(scene, count)), InsertionCoach(hole)
