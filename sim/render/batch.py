"""The rasteriser on the CPU. A thread takes whole images, so that its buffers stay in cache.

Its lanes are first the triangles of a patch, then the blocks of a tile, then the pixels of a block. Only what is left
in sight at the end is lit. Work is listed first and done in a second loop, because a branch that has to wait for a
vector's result is mispredicted at a far higher price.
"""

from typing import Any, NamedTuple

import numpy as np

from real2sim.sim.render import layout
from real2sim.sim.render.blocks import ACROSS, DOWN, aligned, lowest_bit, prefetch, read_row, write_rgb
from real2sim.sim.render.lanes import LANES, Number, bits, gather, read, single, where, whole, write
from real2sim.sim.render.layout import Geometry, Shots, Textures
from real2sim.sim.render.raster import (
    BLOCK_PX,
    Lens,
    Outline,
    Triple,
    at_pixel,
    box_round,
    cover,
    faces_camera,
    kernel,
    lens_of,
    out_of_sight,
    outline_of,
    piece,
    project,
    step,
    stored,
)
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
_TILE_PX = BLOCK_PX * BLOCK_PX  # A tile is a square of LANES blocks.
# For each block of a tile, the columns and rows of its pixels in the tile.
_COLUMNS, _ROWS = ((BLOCK_PX * place[:, None] + place).ravel() for place in (ACROSS, DOWN))
_SPREAD_LANES = 1, 7, 8, 14  # One in each row and column of a block.
_UNLIT = -2
_ALL = (1 << LANES) - 1
_Pictures = tuple[np.ndarray, np.ndarray, np.ndarray]  # One image's flat RGB, depth and labels.


class _Canvas(NamedTuple):
    """A thread's flat buffers. The first two hold an image as blocks, and the next two a strip of it, one tile high."""

    nearness: np.ndarray  # float32: inverse depth.
    seen: np.ndarray  # int32: the face.
    colours: np.ndarray  # int32
    texels: np.ndarray  # int32
    outlines: np.ndarray  # float32: for one patch, each box's corner and size, then its outline. See `stored`.
    jobs: np.ndarray  # int64: a list of work.
    planes: np.ndarray  # float32
    texture: np.ndarray  # int32, for each patch: its texture, or _UNLIT while its planes are missing.
    height: int
    width: int
    stride: int  # The length of a row of blocks. It is padded to whole tiles.


@piece
def _job(lanes: int, triangle: int, x: int, y: int) -> int:
    """Work for some lanes, at a pixel, packed into one number."""
    return lanes | triangle << 16 | x << 20 | y << 40


@piece
def _parts(job: int) -> tuple[int, int, int, int]:
    return job & _ALL, job >> 16 & 15, job >> 20 & 0xFFFFF, job >> 40 & 0xFFFFF


@piece
def _unfinished(jobs: np.ndarray, count: int) -> Any:
    """Move the jobs that have lanes to the front, and count them."""
    kept = np.uint64(0)
    for at in range(count):
        job = jobs[at]
        jobs[kept] = job
        kept += np.uint64(job & _ALL != 0)
    return np.int64(kept)


@piece
def _outline(outlines: np.ndarray, lane: int) -> Outline:
    edges = stored(outlines, lane + 4 * LANES), stored(outlines, lane + 7 * LANES), stored(outlines, lane + 10 * LANES)
    return *edges, stored(outlines, lane + 13 * LANES)


@piece
def _most(plane: Triple, x: Number, y: Number) -> Number:
    """A little more than a plane's greatest value in the blocks that start at these pixels."""
    half_px = f32((BLOCK_PX - 1) / 2)
    rise = half_px * (plane[0] + plane[1]) + (half_px + f32(0.01)) * (abs(plane[0]) + abs(plane[1]))
    return at_pixel((plane[0], plane[1], plane[2] + rise), x, y)


@piece
def _list_tiles(outlines: np.ndarray, lanes: int, jobs: np.ndarray) -> int:
    """List the tiles that these triangles touch, with a lane for each touched block. Returns how many there are."""
    end = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        (p, q, r), tile_x, tile_y = _outline(outlines, lane)[:3], 0, 0
        last_x, last_y = outlines[np.uint64(lane + 2 * LANES)], outlines[np.uint64(lane + 3 * LANES)]
        for _ in range((int(last_x) // _TILE_PX + 1) * (int(last_y) // _TILE_PX + 1)):
            x, y = BLOCK_PX * read(ACROSS, (0,)) + tile_x, BLOCK_PX * read(DOWN, (0,)) + tile_y
            inside = min(min(_most(p, x, y), _most(q, x, y), _most(r, x, y)), last_x - x, last_y - y)
            jobs[np.uint64(end)], end = _job(bits(inside >= 0), lane, tile_x, tile_y), end + 1
            wraps = tile_x + _TILE_PX > int(last_x)
            tile_x, tile_y = (tile_x + _TILE_PX) * (not wraps), tile_y + _TILE_PX * wraps
    return _unfinished(jobs, end)


@piece
def _draw_tiles(canvas: _Canvas, end: int, patch: int, nearest: np.float32) -> None:
    outlines, nearness, seen, stride = canvas.outlines, canvas.nearness, canvas.seen, canvas.stride
    for job in range(end):
        blocks, lane, tile_x, tile_y = _parts(canvas.jobs[job])
        outline = _outline(outlines, lane)
        left, top = int(outlines[lane]) + tile_x, int(outlines[LANES + lane]) + tile_y
        corner = top // BLOCK_PX * stride + left * BLOCK_PX
        while blocks:
            block = lowest_bit(blocks)
            blocks &= blocks - 1
            x, y = read(_COLUMNS, (block * LANES,)) + tile_x, read(_ROWS, (block * LANES,)) + tile_y
            covered, here = cover(outline, x, y, nearest)
            at = (corner + block // BLOCK_PX * stride + block % BLOCK_PX * LANES,)
            before = read(nearness, at)
            in_front = covered & (here > before)
            write(nearness, at, where(in_front, here, before))
            write(seen, at, where(in_front, patch * LANES + lane, read(seen, at)))


@step
def _rasterise(
    geometry: Geometry, surfaces: np.ndarray, poses: np.ndarray, lens: Lens, far_m: float, canvas: _Canvas
) -> None:
    """Fill the canvas's `nearness` and `seen`."""
    patches, size_px = geometry.patches, (canvas.height, canvas.width)
    for at in range(0, len(canvas.seen), LANES):
        write(canvas.nearness, (at,), 1 / far_m)
        write(canvas.seen, (at,), len(patches) * LANES)
    for patch in range(len(patches)):
        body, surface, used = patches[patch, 0], patches[patch, 1], patches[patch, 2]
        if surfaces[surface, layout.ALPHA] == 0 or out_of_sight(geometry.bounds_m, patch, poses, body, lens, size_px):
            continue
        triangles = project(geometry.points_m, patch, 0, poses, body, lens)
        lanes = bits(faces_camera(triangles)) & (1 << used) - 1
        if not lanes:
            continue
        shows, box = box_round(triangles, lens[4], size_px)
        lanes &= bits(shows)
        if lanes:
            p, q, r, w = outline_of(triangles, box, size_px)
            numbers = single(box[0]), single(box[1]), single(box[2] - box[0]), single(box[3] - box[1]), *p, *q, *r, *w
            for row in range(len(numbers)):
                write(canvas.outlines, (row * LANES,), numbers[row])
            _draw_tiles(canvas, _list_tiles(canvas.outlines, lanes, canvas.jobs), patch, f32(1 / lens[4]))


@piece
def _light(
    geometry: Geometry, table: np.ndarray, shots: Shots, image: int, lens: Lens, patch: int, planes: np.ndarray
) -> int:
    """Fit a patch's planes, and return its texture."""
    poses, surfaces, lights = shots.body_to_camera[image], shots.surfaces[image], shots.lights[image]
    triangles = project(geometry.points_m, patch, 0, poses, geometry.patches[patch, 0], lens)
    return fit_planes(geometry, table, surfaces, lights, poses, patch, 0, triangles, planes)


@step
def _paint(
    geometry: Geometry,
    bank: Textures,
    shots: Shots,
    image: int,
    lens: Lens,
    top: int,
    canvas: _Canvas,
    pictures: _Pictures,
) -> bool:
    """Fill the canvas's `colours` and `texels` for one strip. Returns whether any pixel has a texture.

    Each round paints one face in each block that has any pixels left.
    """
    seen, planes, textures, jobs, stride = canvas.seen, canvas.planes, canvas.texture, canvas.jobs, canvas.stride
    table, first, count, textured = bank.table, top // BLOCK_PX * stride, 0, False
    for row in range(0, min(_TILE_PX, canvas.height - top), BLOCK_PX):
        for column in range(0, canvas.width, BLOCK_PX):
            jobs[np.uint64(count)], count = _job(_ALL, 0, column, row), count + 1
    while count:
        for job in range(count):
            lanes, _, column, row = _parts(jobs[job])
            at = row // BLOCK_PX * stride + column * BLOCK_PX
            # Each block fetches its share of the strip's output, or `_deliver` would wait for memory.
            pixel = (top + row) * canvas.width + column * BLOCK_PX
            prefetch(pictures[0], 3 * pixel)
            prefetch(pictures[1], pixel)
            face = np.int64(np.uint32(seen[np.uint64(first + at + lowest_bit(lanes))]))
            its, patch, start = read(seen, (first + at,)) == face, face // LANES, planes_of(face)
            jobs[job] ^= bits(its)
            if textures[patch] == _UNLIT:
                textures[patch] = _light(geometry, table, shots, image, lens, patch, planes)
            x, y = read(ACROSS, (0,)) + column, read(DOWN, (0,)) + (top + row)
            z_m = 1 / read(canvas.nearness, (first + at,))
            texels = whole(layout.WHITE_TEXEL)
            if textures[patch] != layout.NO_TEXTURE:
                texels, textured = texel_at(planes, start, table, np.uint32(textures[patch]), x, y, z_m), True
                for lane in _SPREAD_LANES:  # Random looks use more textures than the cache holds.
                    prefetch(bank.texels, texels[lane])
            write(canvas.colours, (at,), where(its, colour_at(planes, start, x, y, z_m), read(canvas.colours, (at,))))
            write(canvas.texels, (at,), where(its, texels, read(canvas.texels, (at,))))
        count = _unfinished(jobs, count)
    return textured


@step
def _deliver(
    canvas: _Canvas,
    top: int,
    texels: np.ndarray,
    textured: bool,
    face_labels: np.ndarray,
    pictures: _Pictures,
) -> None:
    """Tint one strip, and copy it to flat images. Each row spills over into the next, which then overwrites that."""
    (rgb, depth_m, labels), first = pictures, top // BLOCK_PX * canvas.stride
    for row in range(min(_TILE_PX, canvas.height - top)):
        for left in range(0, canvas.width, LANES):
            at = row // BLOCK_PX * canvas.stride + (left + row % BLOCK_PX) * BLOCK_PX
            pixel = (top + row) * canvas.width + left
            faces, colours = read_row(canvas.seen, first + at), read_row(canvas.colours, at)
            if textured:
                colours = tinted(colours, texels, read_row(canvas.texels, at))
            z_m = where(faces == len(face_labels) - 1, 0, 1 / read_row(canvas.nearness, first + at))
            if 3 * (pixel + LANES) <= len(rgb):
                write_rgb(rgb, 3 * pixel, colours)
                if len(depth_m):
                    write(depth_m, (pixel,), z_m)
                if len(labels):
                    write(labels, (pixel,), gather(face_labels, faces))
                continue
            for lane in range(len(rgb) // 3 - pixel):  # At the very end there is no room to spill into.
                for channel in range(3):
                    rgb[3 * (pixel + lane) + channel] = colours[lane] >> 8 * channel
                if len(depth_m):
                    depth_m[pixel + lane] = z_m[lane]
                if len(labels):
                    labels[pixel + lane] = face_labels[faces[lane]]


@kernel
def draw_images(
    first: int,
    stride: int,
    geometry: Geometry,
    textures: Textures,
    shots: Shots,
    clip_m: tuple[float, float],
    face_labels: np.ndarray,
    rgb: np.ndarray,
    depth_m: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Draw every `stride`th image from `first` on. `depth_m` and `labels` are skipped if they are empty."""
    (count, height, width), patches = rgb.shape[:3], len(geometry.patches)
    row_size = -(-width // _TILE_PX) * _TILE_PX * BLOCK_PX
    size, strip = -(-height // BLOCK_PX) * row_size, _TILE_PX // BLOCK_PX * row_size
    tiles = -(-height // _TILE_PX) * -(-width // _TILE_PX)
    canvas = _Canvas(
        aligned(size, np.float32),
        aligned(size, np.int32),
        aligned(strip, np.int32),
        aligned(strip, np.int32),
        aligned(16 * LANES, np.float32),
        np.empty(LANES * tiles, np.int64),
        aligned((patches + 1) * PLANES_PER_PATCH, np.float32),
        np.empty(patches + 1, np.int32),
        height,
        width,
        row_size,
    )
    for image in range(first, count, stride):
        lens = lens_of(shots.intrinsics_px, image, clip_m[0])
        _rasterise(geometry, shots.surfaces[image], shots.body_to_camera[image], lens, clip_m[1], canvas)
        canvas.texture.fill(_UNLIT)
        canvas.texture[patches] = textures.sky
        fit_background(shots.pixel_to_sky[image], textures.sky, clip_m[1], patches, canvas.planes)
        this = slice(image, image + 1)
        pictures = rgb[this].reshape(-1), depth_m[this].reshape(-1), labels[this].reshape(-1)
        for top in range(0, height, _TILE_PX):
            textured = _paint(geometry, textures, shots, image, lens, top, canvas, pictures)
            _deliver(canvas, top, textures.texels, textured, face_labels, pictures)
