"""Draw the materials and lights of each episode."""

from dataclasses import dataclass

import numpy as np

from real2sim.core.scene import Part, Scene
from real2sim.sim.model import find_id, material_parts
from real2sim.sim.render import layout
from real2sim.sim.render.layout import Looks
from real2sim.sim.render.renderer import Renderer
from real2sim.sim.tasks import Look
from real2sim.sim.textures import texture_bank
from real2sim.sim.world import World

_WILD_LIGHTS = 3  # The headlight and two from above.


@dataclass(frozen=True)
class _Severity:
    darkest_colour: float
    least_ambient: float
    weakest_lamps: float  # At 0 the light can be so even that faces of one colour merge.
    camouflage: float  # The chance that a part is made of the same stuff as the workpiece.
    lightest_hole: float  # As a share of the workpiece's colour.
    faintest_object: float  # The least that an object's colour differs from the table's, in some channel.
    textures: float  # The share of the bank in use, from its gentle end.


_SEVERITIES = {
    Look.WILD: _Severity(
        darkest_colour=0.45,
        least_ambient=0.3,
        weakest_lamps=1,
        camouflage=0,
        lightest_hole=0.3,
        faintest_object=0.25,
        textures=0.55,
    ),
    Look.HOSTILE: _Severity(
        darkest_colour=0.2,
        least_ambient=0.2,
        weakest_lamps=0,
        camouflage=0.3,
        lightest_hole=0.7,
        faintest_object=0.1,
        textures=0.8,
    ),
}


def _random_colours(rng: np.random.Generator, darkest: float, *shape: int) -> np.ndarray:
    """(*shape, 3). Greys are common, because most things in a work cell are nearly grey."""
    saturation = rng.random((*shape, 1)) ** 2
    return rng.uniform(darkest, 1, (*shape, 1)) * (1 - saturation * rng.random((*shape, 3)))


def _standing_out(ground: np.ndarray, least: float, rng: np.random.Generator) -> np.ndarray:
    """Any colours, greys and vivid ones alike, that differ from `ground`, (N, 1, 3), by `least` in some channel."""
    colours = rng.uniform(0.05, 1, ground.shape)
    colours += (colours.mean(axis=2, keepdims=True) - colours) * rng.random((len(ground), 1, 1)) ** 2
    too_alike = np.abs(colours - ground).max(axis=2, keepdims=True) < least
    return np.where(too_alike, (ground + rng.uniform(least, 1 - least, ground.shape)) % 1, colours)


class LookSampler:
    """Makes the scene's renderer, and the looks to draw with it.

    :param extra_labels: for each geom and then the background, what to add to its `Part` in a label image.
    """

    def __init__(self, scene: Scene, world: World, extra_labels: np.ndarray | int = 0) -> None:
        model, self._spread, self._target_is_hole = world.model, scene.randomization, world.target_is_hole
        geom_parts = material_parts(scene, model, np.append(model.geom_matid, -1))
        self.renderer = Renderer(model, texture_bank(), geom_parts + extra_labels)
        self.surface_parts = material_parts(scene, model, self.renderer.surface_material)
        self._host = int(
            np.argmax(self.renderer.surface_material == find_id(model, "material", scene.parts.fixture[0]))
        )
        self._first_texture = model.ntex
        # Textures are sized by what the camera sees, so that they suit a wrist camera and a distant one alike.
        self._view_width_m = scene.view_width_m

        surfaces, lights = self.renderer.model_looks(1)
        spare = np.zeros((1, max(0, _WILD_LIGHTS - lights.shape[1]), layout.LIGHT_COLUMNS), np.float32)
        spare[..., layout.DIRECTIONAL] = True
        self._model_look = Looks(surfaces, np.concatenate([lights, spare], axis=1))

    def sample(self, kinds: np.ndarray, rng: np.random.Generator) -> Looks:
        """One look for each `Look` in `kinds`."""
        surfaces, lights = self._model_look.take(np.zeros(len(kinds), int))
        surfaces[np.ix_(kinds != Look.COVERED, self.surface_parts == Part.COVER, [layout.ALPHA])] = 0
        if len(recoloured := np.flatnonzero(kinds == Look.RECOLOURED)):
            painted = np.flatnonzero(self.surface_parts == (Part.FIXTURE if self._target_is_hole else Part.TARGET))
            surfaces[recoloured[:, None], painted, :3] = rng.uniform(0.15, 1, (len(recoloured), len(painted), 3))
        for kind, severity in _SEVERITIES.items():
            if len(wild := np.flatnonzero(kinds == kind)):
                surfaces[wild] = self._wild_surfaces(surfaces[wild], severity, rng)
                lights[wild] = self._wild_lights(lights[wild], severity, rng)
        return Looks(surfaces, lights)

    def _wild_surfaces(self, surfaces: np.ndarray, severity: _Severity, rng: np.random.Generator) -> np.ndarray:
        shape = count, kinds = surfaces.shape[:2]
        colours = _random_colours(rng, severity.darkest_colour, count, kinds)
        own = surfaces[..., :3] * rng.uniform(0.6, 1.3, (*shape, 1)) + rng.uniform(-0.05, 0.05, (*shape, 3))
        colours = np.where(rng.random((*shape, 1)) < self._spread.own_colours, own.clip(0, 1), colours)
        # Real parts are often cut from one material, and then only their shading tells them apart.
        like_host = (rng.random(shape) < severity.camouflage)[..., None]
        colours = np.where(like_host, colours[:, self._host, None] * rng.uniform(0.7, 1.1, (*shape, 1)), colours)
        target, host = self.surface_parts == Part.TARGET, colours[:, self._host, None]
        inside = target & self._target_is_hole
        if self._target_is_hole:  # Its inside is its surroundings in shadow.
            colours[:, target] = host * rng.uniform(0.02, severity.lightest_hole, (count, 1, 1))
        else:
            colours[:, target] = _standing_out(host, severity.faintest_object, rng)
        surfaces[..., :3] = colours
        surfaces[..., layout.SPECULAR] = rng.random(shape) ** 2 * ~inside
        surfaces[..., layout.SHININESS] = rng.uniform(0.05, 0.6, shape)
        textures = self._first_texture + rng.integers(int(severity.textures * len(texture_bank())), size=shape)
        surfaces[..., layout.TEXTURE] = np.where(rng.random(shape) < 0.75, textures, layout.NO_TEXTURE)
        repeats_per_m = np.exp(rng.uniform(-1.2, 0.5, (*shape, 1, 1))) / self._view_width_m
        projection = np.concatenate([rng.normal(size=(*shape, 2, 3)) * repeats_per_m, rng.random((*shape, 2, 1))], -1)
        surfaces[..., layout.PROJECTION :] = projection.reshape(*shape, 8)
        textured = surfaces[..., layout.TEXTURE :]
        textured[:] = np.where(like_host, textured[:, self._host, None], textured)
        return surfaces

    def _wild_lights(self, lights: np.ndarray, severity: _Severity, rng: np.random.Generator) -> np.ndarray:
        count = len(lights)
        lights[:, 1:] = 0
        lights[..., layout.DIRECTIONAL] = True
        directions = rng.normal(size=(count, _WILD_LIGHTS - 1, 3))
        directions[..., 2] = -np.abs(directions[..., 2]) - 0.3
        directions /= np.linalg.norm(directions, axis=2, keepdims=True)
        lights[:, 1:_WILD_LIGHTS, layout.DIRECTION : layout.DIRECTION + 3] = directions
        tints = rng.uniform(0.75, 1, (count, _WILD_LIGHTS, 3))
        strengths = tints * rng.uniform([0, 0.3, 0], [0.4, 1.0, 0.6], (count, _WILD_LIGHTS))[..., None]
        strengths *= rng.uniform(severity.weakest_lamps, 1, (count, 1, 1))
        strengths *= rng.random((count, _WILD_LIGHTS, 1)) >= self._spread.lamp_off * np.array([[1], [0], [1]])
        for column in (layout.DIFFUSE, layout.HIGHLIGHT):
            lights[:, :_WILD_LIGHTS, column : column + 3] = strengths
        lights[:, 0, layout.AMBIENT : layout.AMBIENT + 3] = tints[:, 0] * rng.uniform(
            severity.least_ambient, 0.6, (count, 1)
        )
        return lights
