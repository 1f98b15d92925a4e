"""The rasteriser on an NVIDIA GPU. It only deals out the work: the geometry and shading are the CPU's own functions.

1. A thread for each triangle of each image lights it, and draws it if it is small. A big one goes into a queue.
2. A warp draws each triangle in the queue.
3. A thread for each pixel colours it.

To draw is to take an atomic maximum of keys: the bits of the inverse depth, then the triangle's rank. So the order of
the threads changes nothing. Work on a pixel is in float32, since many cards are slow in float64.
"""

import numpy as np

from real2sim.sim.render import layout
from real2sim.sim.render.device import Workspace, borrow, cuda, gpu_kernel, launch
from real2sim.sim.render.lanes import LANES
from real2sim.sim.render.layout import Array, Geometry, Shots, Textures
from real2sim.sim.render.raster import Box, Outline, box_round, cover, faces_camera, lens_of, outline_of, project
from real2sim.sim.render.shade import (
    PLANES_PER_PATCH,
    colour_at,
    fit_background,
    fit_planes,
    planes_of,
    texel_at,
    tinted,
)

f32 = np.float32
_SMALL_PX = 64  # A thread draws a triangle alone if its box is no larger.
_WARP_ROWS, _WARP_COLUMNS = 4, 8
_WARP = _WARP_ROWS * _WARP_COLUMNS
_MOST_WARPS = 16384  # Enough to fill any card. Each takes its turns at the queue.
_FIRST_RANK = 0x7FFFFFFF  # Ranks count down, so that the first of two equally near triangles shows, as on the CPU.
_SCRATCH_BYTES = 1 << 29  # A batch that would need more is drawn in parts.
_on_device = cuda.jit(device=True)


@_on_device
def _key(nearness: np.float32, face: int) -> np.int64:
    return np.int64(f32(nearness).view(np.int32)) << 32 | _FIRST_RANK - face  # Positive floats sort as their bits do.


@_on_device
def _draw(
    keys: Array, face: int, outline: Outline, box: Box, near_m: float, place: tuple[int, int], team: tuple[int, int]
) -> None:
    """Draw this thread's share of a triangle. It has a `place` in a `team` of so many rows and columns."""
    left, top, nearest = int(box[0]), int(box[1]), f32(1 / near_m)
    last_x, last_y, y = int(box[2]) - left, int(box[3]) - top, place[0]
    while y <= last_y:
        x = place[1]
        while x <= last_x:
            covered, nearness = cover(outline, f32(np.int32(x)), f32(np.int32(y)), nearest)
            if covered:
                cuda.atomic.max(keys, (top + y, left + x), _key(nearness, face))
            x += team[1]
        y += team[0]


@gpu_kernel
def clear(keys: Array, pixels: int, far_m: float, background: int, queued: Array) -> None:
    pixel = cuda.grid(1)
    if pixel < pixels:
        keys[pixel] = _key(f32(1 / far_m), background)
    if pixel == 0:
        queued[0] = 0


@gpu_kernel
def draw_small(
    geometry: Geometry,
    textures: Textures,
    shots: Shots,
    clip_m: tuple[float, float],
    first: int,
    count: int,
    keys: Array,
    planes: Array,
    patch_texture: Array,
    queue: Array,
    queued: Array,
) -> None:
    """Of the `count` images from `first` on. Each has a slot in `keys`, `planes` and `patch_texture`."""
    job, patches, size_px = cuda.grid(1), geometry.patches, (keys.shape[1], keys.shape[2])
    slot, face = divmod(job, (len(patches) + 1) * LANES)
    if slot >= count:
        return
    image, patch, lane = first + slot, face // LANES, face % LANES
    if patch == len(patches):
        if lane == 0:
            fit_background(shots.pixel_to_sky[image], textures.sky, clip_m[1], patch, planes[slot])
            patch_texture[slot, patch] = textures.sky
        return
    poses, surfaces, lights = shots.body_to_camera[image], shots.surfaces[image], shots.lights[image]
    body, lens = patches[patch, 0], lens_of(shots.intrinsics_px, image, clip_m[0])
    if lane >= patches[patch, 2] or surfaces[patches[patch, 1], layout.ALPHA] == 0:
        return
    triangle = project(geometry.points_m, patch, lane, poses, body, lens)
    shows, box = box_round(triangle, clip_m[0], size_px)
    if not (shows and faces_camera(triangle)):
        return
    texture = fit_planes(geometry, textures.table, surfaces, lights, poses, patch, lane, triangle, planes[slot])
    patch_texture[slot, patch] = texture
    if (box[2] - box[0] + 1) * (box[3] - box[1] + 1) > _SMALL_PX:
        queue[cuda.atomic.add(queued, 0, 1)] = job
    else:
        _draw(keys[slot], face, outline_of(triangle, box, size_px), box, clip_m[0], (0, 0), (1, 1))


@gpu_kernel
def draw_big(
    geometry: Geometry, shots: Shots, near_m: float, first: int, keys: Array, queue: Array, queued: Array
) -> None:
    thread, patches, size_px = cuda.grid(1), geometry.patches, (keys.shape[1], keys.shape[2])
    place = thread % _WARP // _WARP_COLUMNS, thread % _WARP_COLUMNS
    for turn in range(thread // _WARP, queued[0], cuda.gridsize(1) // _WARP):
        slot, face = divmod(int(queue[turn]), (len(patches) + 1) * LANES)
        poses, lens = shots.body_to_camera[first + slot], lens_of(shots.intrinsics_px, first + slot, near_m)
        triangle = project(geometry.points_m, face // LANES, face % LANES, poses, patches[face // LANES, 0], lens)
        box = box_round(triangle, near_m, size_px)[1]
        _draw(keys[slot], face, outline_of(triangle, box, size_px), box, near_m, place, (_WARP_ROWS, _WARP_COLUMNS))


@gpu_kernel
def colour(
    textures: Textures,
    face_labels: Array,
    first: int,
    count: int,
    keys: Array,
    planes: Array,
    patch_texture: Array,
    rgb: Array,
    depth_m: Array,
    labels: Array,
    wanted: tuple[bool, bool],
) -> None:
    """`wanted` says whether `depth_m` and `labels` are."""
    line, column = divmod(cuda.grid(1), keys.shape[2])
    slot, row = divmod(line, keys.shape[1])
    if slot >= count:
        return
    image, key, x, y = first + slot, keys[slot, row, column], f32(column), f32(row)
    face, z_m = _FIRST_RANK - (key & _FIRST_RANK), f32(1) / np.int32(key >> 32).view(np.float32)
    shown, texture = colour_at(planes[slot], planes_of(face), x, y, z_m), patch_texture[slot, face // LANES]
    if texture != layout.NO_TEXTURE:
        shown = tinted(
            shown, textures.texels, texel_at(planes[slot], planes_of(face), textures.table, texture, x, y, z_m)
        )
    for channel in range(3):
        rgb[image, row, column, channel] = shown >> 8 * channel & 255
    if wanted[0]:
        depth_m[image, row, column] = z_m if face < len(face_labels) - 1 else f32(0)
    if wanted[1]:
        labels[image, row, column] = face_labels[face]


class GpuRasteriser:
    """Keeps a model on the GPU, so that only poses and looks travel for each batch."""

    def __init__(
        self, geometry: Geometry, textures: Textures, clip_m: tuple[float, float], face_labels: np.ndarray
    ) -> None:
        self._geometry = Geometry(*map(cuda.to_device, geometry))
        table = np.pad(textures.table, ((0, 1), (0, 0)))  # Never empty, so that it has an address.
        self._textures = Textures(cuda.to_device(textures.texels), cuda.to_device(table), textures.sky)
        self._face_labels, self._clip_m = cuda.to_device(face_labels), clip_m
        self._workspace = Workspace()

    def draw(self, shots: Shots, rgb: Array, depth_m: Array | None, labels: Array | None) -> None:
        """As `Renderer.render`. It returns once the work is queued."""
        (total, height, width, _), patches, room = rgb.shape, len(self._geometry.patches) + 1, self._workspace
        if not total * height * width:
            return
        pictures = (
            borrow(rgb, np.uint8, "rgb"),
            room.array("no depth", (1, 1, 1), f32) if depth_m is None else borrow(depth_m, f32, "depth_m"),
            room.array("no labels", (1, 1, 1), np.int32) if labels is None else borrow(labels, np.int32, "labels"),
            (depth_m is not None, labels is not None),
        )
        shots = Shots(*map(room.upload, shots._fields, shots))
        slot_bytes = 8 * height * width + 4 * (PLANES_PER_PATCH + LANES + 1) * patches
        slots = min(total, max(1, _SCRATCH_BYTES // slot_bytes))
        keys = room.array("keys", (slots, height, width), np.int64)
        lit = (
            room.array("planes", (slots, patches * PLANES_PER_PATCH), f32),
            room.array("texture", (slots, patches), np.int32),
        )
        queue = room.array("queue", (slots * patches * LANES,), np.int32), room.array("queued", (1,), np.int32)
        geometry, textures, (near_m, far_m) = self._geometry, self._textures, self._clip_m
        for first in range(0, total, slots):
            count = min(slots, total - first)
            pixels, jobs = count * height * width, count * patches * LANES
            launch(clear, pixels, keys.ravel(), pixels, far_m, len(self._face_labels) - 1, queue[1])
            launch(draw_small, jobs, geometry, textures, shots, self._clip_m, first, count, keys, *lit, *queue)
            launch(draw_big, min(jobs, _MOST_WARPS) * _WARP, geometry, shots, near_m, first, keys, *queue)
            launch(colour, pixels, textures, self._face_labels, first, count, keys, *lit, *pictures)
