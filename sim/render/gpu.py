"""The rasteriser on an NVIDIA GPU. It only deals out the work: the geometry and shading are the CPU's own functions.

1. A thread for each triangle of each image lights it, and draws it if it is small. A big one goes into a queue.
2. A warp draws each triangle in the queue.
3. A thread for each pixel colours it.

To draw is to take an atomic maximum of keys: the bits of the inverse depth, then the triangle's rank. So the order of
the threads changes nothing. Work on a triangle or a row is in float64, and work on a pixel in float32.
"""

import numpy as np

from real2sim.sim.render import layout
from real2sim.sim.render.device import Workspace, borrow, cuda, gpu_kernel, launch
from real2sim.sim.render.layout import Array, Geometry, Shots, Textures
from real2sim.sim.render.raster import (
    Box,
    Corner,
    Lens,
    barycentric_planes,
    box_round,
    lens_of,
    outline,
    project,
    rotate,
    row3,
    span,
)
from real2sim.sim.render.shade import PLANE_COLUMNS, cube_offset, fit_face, flat_offset, on_row, tinted, to_byte

f32 = np.float32
_SMALL_PX = 64  # A thread draws a triangle alone if its box is no larger.
_WARP_ROWS, _WARP_COLUMNS = 8, 4  # Four keys side by side are one access to memory.
_WARP = _WARP_ROWS * _WARP_COLUMNS
_MOST_WARPS = 16384  # Enough to fill any card. Each takes its turns at the queue.
_FIRST_RANK = 0x7FFFFFFF  # Ranks count down, so that the first of two equally near triangles shows, as on the CPU.
_SCRATCH_BYTES = 1 << 29  # A batch that would need more is drawn in parts.
_on_device = cuda.jit(device=True)


@_on_device
def _corners(geometry: Geometry, poses: Array, face: int, lens: Lens) -> tuple[Corner, Corner, Corner]:
    """Projected anew for each triangle, which costs less than storing them."""
    vertices_m, faces, body = geometry.vertices_m, geometry.faces, geometry.body[geometry.face_geom[face]]
    return (
        project(poses, body, row3(vertices_m, faces[face, 0], 0), lens),
        project(poses, body, row3(vertices_m, faces[face, 1], 0), lens),
        project(poses, body, row3(vertices_m, faces[face, 2], 0), lens),
    )


@_on_device
def _draw(
    keys: Array,
    face: int,
    corners: tuple[Corner, Corner, Corner],
    box: Box,
    near_m: float,
    place: tuple[int, int],
    steps: tuple[int, int],
) -> None:
    """Draw this thread's share of a triangle: it has a `place` in a team of `steps` rows and columns."""
    w, edges = outline(corners[0], corners[1], corners[2], near_m)
    slope, rank = f32(w[0]), _FIRST_RANK - face
    for row in range(int(box[2]) + place[0], int(box[3]) + 1, steps[0]):
        y = float(row)
        start, end = span(edges, box, y)
        if start <= end:
            first, at_first = int(start), f32(w[0] * start + w[1] * y + w[2])
            for offset in range(place[1], int(end) - first + 1, steps[1]):
                bits = f32(at_first + slope * f32(offset)).view(np.int32)  # Positive floats sort as their bits do.
                cuda.atomic.max(keys, (row, first + offset), np.int64(bits) << 32 | rank)


@gpu_kernel
def clear(keys: Array, queued: Array, pixels: int) -> None:
    pixel = cuda.grid(1)
    if pixel < pixels:
        keys[pixel] = 0
    if pixel == 0:
        queued[0] = 0


@gpu_kernel
def draw_small(
    geometry: Geometry,
    table: Array,
    shots: Shots,
    near_m: float,
    first: int,
    count: int,
    keys: Array,
    planes: Array,
    queue: Array,
    queued: Array,
) -> None:
    """Of the `count` images from `first` on. Each has a slot in `keys` and `planes`."""
    job, faces = cuda.grid(1), len(geometry.faces)
    if job >= count * faces:
        return
    slot, face = job // faces, job % faces
    image = first + slot
    poses, surfaces = shots.body_to_camera[image], shots.surfaces[image]
    if surfaces[geometry.surface[geometry.face_geom[face]], layout.ALPHA] == 0:
        return
    a, b, c = _corners(geometry, poses, face, lens_of(shots.intrinsics_px, image, near_m))
    shows, box = box_round(a, b, c, near_m, (keys.shape[1], keys.shape[2]))
    if not shows:
        return
    fit_face(geometry, table, surfaces, shots.lights[image], poses, face, barycentric_planes(a, b, c), planes[slot])
    if (box[1] - box[0] + 1) * (box[3] - box[2] + 1) > _SMALL_PX:
        queue[cuda.atomic.add(queued, 0, 1)] = job
    else:
        _draw(keys[slot], face, (a, b, c), box, near_m, (0, 0), (1, 1))


@gpu_kernel
def draw_big(
    geometry: Geometry, shots: Shots, near_m: float, first: int, keys: Array, queue: Array, queued: Array
) -> None:
    thread, faces = cuda.grid(1), len(geometry.faces)
    place = thread % _WARP // _WARP_COLUMNS, thread % _WARP_COLUMNS
    for turn in range(thread // _WARP, queued[0], cuda.gridsize(1) // _WARP):
        job = int(queue[turn])
        slot, face = job // faces, job % faces
        lens = lens_of(shots.intrinsics_px, first + slot, near_m)
        a, b, c = _corners(geometry, shots.body_to_camera[first + slot], face, lens)
        box = box_round(a, b, c, near_m, (keys.shape[1], keys.shape[2]))[1]
        _draw(keys[slot], face, (a, b, c), box, near_m, place, (_WARP_ROWS, _WARP_COLUMNS))


@gpu_kernel
def colour(
    face_surface: Array,
    face_labels: Array,
    textures: Textures,
    surfaces: Array,
    pixel_to_sky: Array,
    far_m: float,
    first: int,
    count: int,
    keys: Array,
    planes: Array,
    rgb: Array,
    depth_m: Array,
    labels: Array,
    wanted: tuple[bool, bool],
) -> None:
    """`wanted` says whether `depth_m` and `labels` are."""
    pixel, height, width = cuda.grid(1), keys.shape[1], keys.shape[2]
    if pixel >= count * height * width:
        return
    slot, row, column = pixel // (height * width), pixel // width % height, pixel % width
    image, key, table, x, y = first + slot, keys[slot, row, column], textures.table, f32(column), f32(row)
    nearness = np.int32(key >> 32).view(np.float32)
    face, z_m, texel = len(face_labels) - 1, f32(0), layout.WHITE_TEXEL
    red = green = blue = f32(0)
    if nearness > f32(1 / far_m):
        face, z_m, own = _FIRST_RANK - (key & _FIRST_RANK), f32(1) / nearness, planes[slot]
        red, green = on_row(own, face, 0, x, y)[0] * z_m, on_row(own, face, 1, x, y)[0] * z_m
        blue = on_row(own, face, 2, x, y)[0] * z_m
        texture = int(surfaces[image, face_surface[face], layout.TEXTURE])
        if texture != layout.NO_TEXTURE:
            u, v = on_row(own, face, 3, x, y)[0], on_row(own, face, 4, x, y)[0]
            start, columns, rows = row3(table, texture, 0)
            if table[texture, 3] == layout.CUBE:
                texel = start + cube_offset(u, v, on_row(own, face, 5, x, y)[0], columns)
            else:
                texel = start + flat_offset(u * z_m, v * z_m, columns, rows)
    elif textures.sky != layout.NO_TEXTURE:
        ray = rotate(pixel_to_sky, image, (x, y, f32(1)))
        texel = table[textures.sky, 0] + cube_offset(ray[0], ray[1], ray[2], table[textures.sky, 1])
        red = green = blue = f32(255)
    shade = textures.texels[min(max(texel, 0), len(textures.texels) - 1)]  # A NaN must not read outside the array.
    rgb[image, row, column, 0] = tinted(to_byte(red), shade & 255)
    rgb[image, row, column, 1] = tinted(to_byte(green), shade >> 8 & 255)
    rgb[image, row, column, 2] = tinted(to_byte(blue), shade >> 16 & 255)
    if wanted[0]:
        depth_m[image, row, column] = z_m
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
        self._face_surface = cuda.to_device(geometry.surface[geometry.face_geom])
        self._face_labels, self._clip_m = cuda.to_device(face_labels), clip_m
        self._workspace = Workspace()

    def draw(self, shots: Shots, rgb: Array, depth_m: Array | None, labels: Array | None) -> None:
        """As `Renderer.render`. It returns once the work is queued."""
        (total, height, width, _), faces, room = rgb.shape, len(self._face_surface), self._workspace
        if not total * height * width:
            return
        pictures = (
            borrow(rgb, np.uint8, "rgb"),
            room.array("no depth", (1, 1, 1), f32) if depth_m is None else borrow(depth_m, f32, "depth_m"),
            room.array("no labels", (1, 1, 1), np.int32) if labels is None else borrow(labels, np.int32, "labels"),
            (depth_m is not None, labels is not None),
        )
        shots = Shots(*map(room.upload, shots._fields, shots))
        slots = min(total, max(1, _SCRATCH_BYTES // (8 * height * width + 4 * (PLANE_COLUMNS + 1) * faces)))
        keys = room.array("keys", (slots, height, width), np.int64)
        planes = room.array("planes", (slots, faces, PLANE_COLUMNS), f32)
        queue = room.array("queue", (slots * faces,), np.int32), room.array("queued", (1,), np.int32)
        geometry, textures, (near_m, far_m) = self._geometry, self._textures, self._clip_m
        looks = self._face_surface, self._face_labels, textures, shots.surfaces, shots.pixel_to_sky
        for first in range(0, total, slots):
            count = min(slots, total - first)
            pixels, jobs = count * height * width, count * faces
            launch(clear, pixels, keys.ravel(), queue[1], pixels)
            launch(draw_small, jobs, geometry, textures.table, shots, near_m, first, count, keys, planes, *queue)
            launch(draw_big, min(jobs, _MOST_WARPS) * _WARP, geometry, shots, near_m, first, keys, *queue)
            launch(colour, pixels, *looks, far_m, first, count, keys, planes, *pictures)
