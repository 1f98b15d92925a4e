"""Colour: OpenGL's fixed-function lighting at the corners of each visible triangle, times its texture."""

import math
from typing import Any

import numpy as np

from real2sim.sim.render import layout
from real2sim.sim.render.layout import Geometry, Textures
from real2sim.sim.render.raster import (
    Triple,
    barycentric_planes,
    dot,
    inlined,
    kernel,
    rotate,
    row3,
    transform,
    whole_vectors,
)
from real2sim.sim.render.rounding import floor

f32 = np.float32
PLANE_COLUMNS = 18  # Red, green, blue and three texture coordinates, each over depth, as coefficients of (x, y, 1).


@inlined
def _unit(v: Triple) -> Triple:
    k = 1.0 / math.sqrt(dot(v, v) + 1e-30)
    return v[0] * k, v[1] * k, v[2] * k


@inlined
def _lit(point: Triple, normal: Triple, surfaces: np.ndarray, surface: int, lights: np.ndarray) -> Triple:
    """The colour, 0 to 255, of a point. Everything is in the camera's frame."""
    colour = row3(surfaces, surface, layout.RGB)
    glow, specular = np.float64(surfaces[surface, layout.EMISSION]), surfaces[surface, layout.SPECULAR]
    red, green, blue = glow * colour[0], glow * colour[1], glow * colour[2]
    away = _unit(point)
    for light in range(len(lights)):
        direction = row3(lights, light, layout.DIRECTION)
        strength = 1.0
        if not lights[light, layout.DIRECTIONAL]:
            source = row3(lights, light, layout.POSITION)
            ray = point[0] - source[0], point[1] - source[1], point[2] - source[2]
            distance, axis, direction = math.sqrt(dot(ray, ray)), direction, _unit(ray)
            on_axis = dot(direction, axis)
            if on_axis < lights[light, layout.COS_CUTOFF]:
                continue
            strength /= dot(row3(lights, light, layout.ATTENUATION), (1.0, distance, distance * distance))
            strength *= max(on_axis, 0.0) ** lights[light, layout.EXPONENT]
        facing, shine = max(-dot(normal, direction), 0.0), 0.0
        if facing > 0 and specular > 0:
            halfway = _unit((direction[0] + away[0], direction[1] + away[1], direction[2] + away[2]))
            cosine, exponent = -dot(normal, halfway), 128 * surfaces[surface, layout.SHININESS]
            if cosine > 0 and (1 - cosine) * exponent < 6:  # Beyond this the highlight is under one grey level.
                shine = specular * f32(cosine) ** f32(exponent)
        ambient, diffuse = row3(lights, light, layout.AMBIENT), row3(lights, light, layout.DIFFUSE)
        highlight = row3(lights, light, layout.HIGHLIGHT)
        red += strength * (colour[0] * (ambient[0] + facing * diffuse[0]) + shine * highlight[0])
        green += strength * (colour[1] * (ambient[1] + facing * diffuse[1]) + shine * highlight[1])
        blue += strength * (colour[2] * (ambient[2] + facing * diffuse[2]) + shine * highlight[2])
    return 255 * min(red, 1.0), 255 * min(green, 1.0), 255 * min(blue, 1.0)


@inlined
def to_byte(value: np.float32) -> np.int32:
    return np.int32(min(max(value + f32(0.5), f32(0)), f32(255)))


@inlined
def _pack(red: np.float32, green: np.float32, blue: np.float32) -> np.uint32:
    return np.uint32(to_byte(red) | to_byte(green) << 8 | to_byte(blue) << 16)


@inlined
def _wrapped(coordinate: np.float32, size: int) -> np.int32:
    return np.int32(min((coordinate - floor(coordinate)) * f32(size), f32(size - 1)))


@inlined
def flat_offset(u: np.float32, v: np.float32, columns: int, rows: int) -> np.int32:
    return _wrapped(v, rows) * columns + _wrapped(u, columns)


@inlined
def tinted(level: Any, shade: Any) -> Any:
    """The product of two bytes, with 255 for 1."""
    return (np.uint16(level) * np.uint16(shade) + 255) >> 8


@inlined
def cube_offset(x: Any, y: Any, z: Any, size: int) -> int:
    """The texel that a direction points at, among six faces in OpenGL's order and orientation."""
    if abs(x) >= abs(y) and abs(x) >= abs(z):
        face, u, v, major = (0, -z, -y, x) if x > 0 else (1, z, -y, -x)
    elif abs(y) >= abs(z):
        face, u, v, major = (2, x, z, y) if y > 0 else (3, x, -z, -y)
    else:
        face, u, v, major = (4, x, -y, z) if z > 0 else (5, -x, -y, -z)
    k = 0.4999 * size / (major + 1e-30)
    return (face * size + int(size / 2 + v * k)) * size + int(size / 2 + u * k)


@inlined
def fit_face(
    geometry: Geometry,
    table: np.ndarray,
    surfaces: np.ndarray,
    lights: np.ndarray,
    body_to_camera: np.ndarray,
    face: int,
    weights: tuple[Triple, Triple, Triple],
    planes: np.ndarray,
) -> None:
    """Fill a triangle's row of `planes` (T, PLANE_COLUMNS), given its `barycentric_planes`."""
    vertices_m, faces, normals, texcoords = geometry.vertices_m, geometry.faces, geometry.normals, geometry.texcoords
    geom = geometry.face_geom[face]
    body, surface = geometry.body[geom], geometry.surface[geom]
    texture = int(surfaces[surface, layout.TEXTURE])
    for column in range(PLANE_COLUMNS):
        planes[face, column] = 0
    for at in range(3):
        point = row3(vertices_m, faces[face, at], 0)
        normal = normals[face, at, 0], normals[face, at, 1], normals[face, at, 2]
        red, green, blue = _lit(
            transform(body_to_camera, body, point), rotate(body_to_camera, body, normal), surfaces, surface, lights
        )
        u, v = texcoords[face, at, 0], texcoords[face, at, 1]
        if texture != layout.NO_TEXTURE and table[texture, 3] == layout.PROJECTED:
            u = dot(row3(surfaces, surface, layout.PROJECTION), point) + surfaces[surface, layout.PROJECTION + 3]
            v = dot(row3(surfaces, surface, layout.PROJECTION + 4), point) + surfaces[surface, layout.PROJECTION + 7]
        values = red, green, blue, np.float64(u), np.float64(v), np.float64(texcoords[face, at, 2])
        weight = weights[at]
        for attribute in range(6):
            planes[face, 3 * attribute] += values[attribute] * weight[0]
            planes[face, 3 * attribute + 1] += values[attribute] * weight[1]
            planes[face, 3 * attribute + 2] += values[attribute] * weight[2]


@kernel
def fit_planes(
    geometry: Geometry,
    table: np.ndarray,
    surfaces: np.ndarray,
    lights: np.ndarray,
    body_to_camera: np.ndarray,
    projected: np.ndarray,
    visible: np.ndarray,
    planes: np.ndarray,
) -> None:
    """Fit each triangle that is `visible`, and clear that flag."""
    faces = geometry.faces
    for face in range(len(faces)):
        if not visible[face]:
            continue
        visible[face] = False
        weights = barycentric_planes(
            row3(projected, faces[face, 0], 0), row3(projected, faces[face, 1], 0), row3(projected, faces[face, 2], 0)
        )
        fit_face(geometry, table, surfaces, lights, body_to_camera, face, weights, planes)


@kernel
def find_runs(seen: np.ndarray, size_px: tuple[int, int], runs: np.ndarray, visible: np.ndarray) -> int:
    """List the flat index at which each run of one triangle starts, and flag the triangles as `visible`.

    Returns the number of runs. No run crosses the end of a row, and one more entry closes the last.
    """
    height, width = size_px
    count = np.uint64(0)
    for row in range(height):
        previous = np.int32(-2)
        for pixel in range(np.uint64(row * width), np.uint64((row + 1) * width)):
            # Always written, seldom kept: a branch here would be mispredicted at every edge.
            runs[count] = pixel
            count += np.uint64(seen[pixel] != previous)
            previous = seen[pixel]
    runs[count] = height * width
    for run in range(count):
        visible[seen[runs[run]]] = True  # Index -1, the background, is a spare flag at the end.
    return np.int64(count)  # type: ignore[return-value]


@inlined
def on_row(planes: np.ndarray, face: int, attribute: int, x: np.float32, y: np.float32) -> tuple[np.float32, ...]:
    """An attribute over depth at pixel (x, y), and its change from one pixel to the next."""
    slope, per_row, offset = row3(planes, face, 3 * attribute)
    return f32(slope * x + per_row * y + offset), f32(slope)


@kernel
def paint(
    geometry: Geometry,
    textures: Textures,
    surfaces: np.ndarray,
    pixel_to_sky: np.ndarray,
    planes: np.ndarray,
    runs: np.ndarray,
    seen: np.ndarray,
    depth_m: np.ndarray,
    width: np.uint32,
    packed: np.ndarray,
    addresses: np.ndarray,
) -> bool:
    """Fill two flat images: `packed` with the lit colours, and `addresses` with the texels that are to tint them.

    Each run spills over into the next, which then paints over it. Returns whether any pixel has a texture.
    """
    table, textured = textures.table, False
    for run in range(len(runs) - 1):
        first, length = np.uint64(runs[run]), whole_vectors(runs[run + 1] - runs[run])
        face, x, y = seen[first], f32(runs[run] % width), f32(runs[run] // width)
        if face < 0:
            textured |= textures.sky != layout.NO_TEXTURE
            for offset in range(length):
                packed[first + offset], addresses[first + offset] = 0, layout.WHITE_TEXEL
            if textures.sky != layout.NO_TEXTURE:
                start, size = table[textures.sky, 0], table[textures.sky, 1]
                for offset in range(length):
                    ray = rotate(pixel_to_sky, 0, (float(x + offset), float(y), 1.0))
                    packed[first + offset] = 0xFFFFFF
                    addresses[first + offset] = start + cube_offset(ray[0], ray[1], ray[2], size)
            continue
        r, dr = on_row(planes, face, 0, x, y)
        g, dg = on_row(planes, face, 1, x, y)
        b, db = on_row(planes, face, 2, x, y)
        for offset in range(length):
            k, z = f32(np.int32(offset)), depth_m[first + offset]
            packed[first + offset] = _pack((r + dr * k) * z, (g + dg * k) * z, (b + db * k) * z)
            addresses[first + offset] = layout.WHITE_TEXEL
        texture = int(surfaces[geometry.surface[geometry.face_geom[face]], layout.TEXTURE])
        if texture == layout.NO_TEXTURE:
            continue
        textured = True
        u, du = on_row(planes, face, 3, x, y)
        v, dv = on_row(planes, face, 4, x, y)
        start, columns, rows = row3(table, texture, 0)
        if table[texture, 3] == layout.CUBE:
            w, dw = on_row(planes, face, 5, x, y)
            for offset in range(np.uint64(runs[run + 1] - runs[run])):
                k = f32(np.int32(offset))
                addresses[first + offset] = start + cube_offset(u + du * k, v + dv * k, w + dw * k, columns)
        else:
            for offset in range(length):
                k, z = f32(np.int32(offset)), depth_m[first + offset]
                addresses[first + offset] = start + flat_offset((u + du * k) * z, (v + dv * k) * z, columns, rows)
    return textured


@kernel
def tint(texels: np.ndarray, addresses: np.ndarray, packed: np.ndarray) -> None:
    """Multiply each colour by its texel. `addresses` is used up."""
    last = np.uint32(len(texels) - 1)
    for pixel in range(len(addresses)):
        addresses[pixel] = texels[min(addresses[pixel], last)]  # A NaN pose must not read outside the array.
    lit, shades = packed.view(np.uint8), addresses.view(np.uint8)
    for channel in range(len(shades)):
        lit[channel] = tinted(lit[channel], shades[channel])
