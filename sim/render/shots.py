"""Move each image's bodies, lights and sky into its camera's frame."""

import numpy as np

from real2sim.sim.render import layout
from real2sim.sim.render.layout import Looks, Shots, Views
from real2sim.sim.render.raster import barycentric_planes, dot, kernel, rotate, row3, transform


@kernel
def _place(
    body_to_world: np.ndarray, camera_to_world: np.ndarray, intrinsics_px: np.ndarray, lights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, bodies = body_to_world.shape[:2]
    body_to_camera, pixel_to_sky = np.empty((count, bodies, 3, 4)), np.empty((count, 3, 3))
    placed = lights.copy()
    for image in range(count):
        camera, source, poses, lamps = (
            camera_to_world[image],
            body_to_world[image],
            body_to_camera[image],
            placed[image],
        )
        # The columns of the inverse.
        x, y, z = barycentric_planes((row3(camera, 0, 0), row3(camera, 1, 0), row3(camera, 2, 0)))
        for body in range(bodies):
            for column in range(4):
                moves = column == 3
                offset = (
                    source[body, 0, column] - moves * camera[0, 3],
                    source[body, 1, column] - moves * camera[1, 3],
                    source[body, 2, column] - moves * camera[2, 3],
                )
                poses[body, 0, column] = dot((x[0], y[0], z[0]), offset)
                poses[body, 1, column] = dot((x[1], y[1], z[1]), offset)
                poses[body, 2, column] = dot((x[2], y[2], z[2]), offset)

        for light in range(len(lamps)):
            body = int(lamps[light, layout.BODY])
            if body != layout.ON_CAMERA:
                position = transform(poses, body, row3(lamps, light, layout.POSITION))
                direction = rotate(poses, body, row3(lamps, light, layout.DIRECTION))
                for axis in range(3):
                    lamps[light, layout.POSITION + axis] = position[axis]
                    lamps[light, layout.DIRECTION + axis] = direction[axis]

        fx, fy, cx, cy = intrinsics_px[image]
        for axis, (row, sign) in enumerate(((0, 1), (2, 1), (1, -1))):  # A cube map has y up.
            across, down = sign * camera[row, 0] / fx, sign * camera[row, 1] / fy
            pixel_to_sky[image, axis, 0], pixel_to_sky[image, axis, 1] = across, down
            pixel_to_sky[image, axis, 2] = sign * camera[row, 2] - across * cx - down * cy
    return body_to_camera, pixel_to_sky, placed


def shots_of(views: Views, looks: Looks) -> Shots:
    # One layout and type for each array, since every other would be compiled anew.
    body_to_world, camera_to_world, intrinsics_px = (np.ascontiguousarray(array, np.float64) for array in views)
    surfaces, lights = (np.ascontiguousarray(array, np.float32) for array in looks)
    body_to_camera, pixel_to_sky, placed = _place(body_to_world, camera_to_world, intrinsics_px, lights)
    return Shots(body_to_camera, pixel_to_sky, intrinsics_px, surfaces, placed)
