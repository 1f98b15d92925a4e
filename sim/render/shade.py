"""Colour, for the CPU and the GPU alike: OpenGL's fixed-function lighting at each corner, times a texture."""

import numpy as np

from real2sim.sim.render import layout
from real2sim.sim.render.lanes import LANES, Number, double, floor, gather, single, sqrt, where, whole, write
from real2sim.sim.render.layout import Geometry
from real2sim.sim.render.raster import (
    Triangle,
    Triple,
    at_corner,
    at_pixel,
    barycentric_planes,
    dot,
    piece,
    row3,
    stored,
)

f32 = np.float32
# Each face has six planes: red, green, blue and three texture coordinates, each over depth. They are kept in a flat
# float32 array, patch by patch, with each coefficient's lanes side by side.
_COLOUR, _TEXCOORDS = 0, 9 * LANES
PLANES_PER_PATCH = 18 * LANES


@piece
def _unit(v: Triple) -> Triple:
    k = f32(1) / sqrt(dot(v, v) + f32(1e-30))
    return v[0] * k, v[1] * k, v[2] * k


@piece
def _in_single(v: Triple) -> Triple:
    return single(v[0]), single(v[1]), single(v[2])


@piece
def _power(base: Number, exponent: np.float32) -> Number:
    """For a base from 0 to 1. Series for the logarithm and the exponential, since LLVM has no `pow` for lanes."""
    root = sqrt(base)
    t = (root - f32(1)) / (root + f32(1))
    tt = t * t
    small = max(exponent / f32(16) * t * (f32(1) + tt * (f32(1 / 3) + tt * (f32(1 / 5) + tt * f32(1 / 5)))), f32(-0.5))
    result = f32(1) + small * (f32(1) + small * f32(0.5))
    for _ in range(6):
        result = result * result
    return result


@piece
def _turned(poses: np.ndarray, body: int, v: Triple) -> Triple:
    """`rotate`, in float32: enough for light, at half the work."""
    return (
        dot((f32(poses[body, 0, 0]), f32(poses[body, 0, 1]), f32(poses[body, 0, 2])), v),
        dot((f32(poses[body, 1, 0]), f32(poses[body, 1, 1]), f32(poses[body, 1, 2])), v),
        dot((f32(poses[body, 2, 0]), f32(poses[body, 2, 1]), f32(poses[body, 2, 2])), v),
    )


@piece
def _placed(point_m: Triple, normal: Triple, poses: np.ndarray, body: int) -> Triangle:
    """A corner in the camera's frame: its place, its normal, and the direction from the camera."""
    x, y, z = _turned(poses, body, point_m)
    point = x + f32(poses[body, 0, 3]), y + f32(poses[body, 1, 3]), z + f32(poses[body, 2, 3])
    return point, _turned(poses, body, normal), _unit(point)


@piece
def _lamp_ray(point: Triple, lights: np.ndarray, light: int) -> tuple[Triple, Number]:
    """The direction and strength at a point of a light that has a place."""
    source = row3(lights, light, layout.POSITION)
    ray = point[0] - source[0], point[1] - source[1], point[2] - source[2]
    distance, direction = sqrt(dot(ray, ray)), _unit(ray)
    on_axis = dot(direction, row3(lights, light, layout.DIRECTION))
    fading = dot(row3(lights, light, layout.ATTENUATION), (f32(1), distance, distance * distance))
    strength = _power(max(on_axis, f32(0)), lights[light, layout.EXPONENT]) / fading
    return direction, where(on_axis < lights[light, layout.COS_CUTOFF], f32(0), strength)


@piece
def _shine(corner: Triangle, direction: Triple, exponent: np.float32) -> Number:
    _, normal, away = corner
    cosine = -dot(normal, _unit((direction[0] + away[0], direction[1] + away[1], direction[2] + away[2])))
    # Beyond this the highlight is under one grey level.
    shines = (min(-dot(normal, direction), cosine) > f32(0)) & ((f32(1) - cosine) * exponent < f32(6))
    return where(shines, _power(max(cosine, f32(0)), exponent), f32(0))


@piece
def _added(total: Triple, normal: Triple, ray: tuple[Triple, Number], shine: Number, terms: Triangle) -> Triple:
    (direction, strength), (ambient, diffuse, highlight) = ray, terms
    facing = max(-dot(normal, direction), f32(0))
    return (
        total[0] + strength * (ambient[0] + facing * diffuse[0] + shine * highlight[0]),
        total[1] + strength * (ambient[1] + facing * diffuse[1] + shine * highlight[1]),
        total[2] + strength * (ambient[2] + facing * diffuse[2] + shine * highlight[2]),
    )


@piece
def _times(a: Triple, b: Triple) -> Triple:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@piece
def _levels(colour: Triple) -> Triple:
    return f32(255) * min(colour[0], f32(1)), f32(255) * min(colour[1], f32(1)), f32(255) * min(colour[2], f32(1))


@piece
def _lit(a: Triangle, b: Triangle, c: Triangle, surfaces: np.ndarray, surface: int, lights: np.ndarray) -> Triangle:
    """The colours, 0 to 255, of three `_placed` corners. Side by side, each fills the others' waits for a root."""
    colour, glow = row3(surfaces, surface, layout.RGB), surfaces[surface, layout.EMISSION]
    specular, exponent = surfaces[surface, layout.SPECULAR], f32(128) * surfaces[surface, layout.SHININESS]
    at_a = at_b = at_c = _in_single(_times(colour, (glow, glow, glow)))
    for light in range(len(lights)):
        ambient = _times(colour, row3(lights, light, layout.AMBIENT))
        diffuse = _times(colour, row3(lights, light, layout.DIFFUSE))
        highlight = _times((specular, specular, specular), row3(lights, light, layout.HIGHLIGHT))
        if dot(ambient, ambient) + dot(diffuse, diffuse) + dot(highlight, highlight) == 0:
            continue
        p = q = r = _in_single(row3(lights, light, layout.DIRECTION)), single(1)
        if not lights[light, layout.DIRECTIONAL]:
            p, q, r = _lamp_ray(a[0], lights, light), _lamp_ray(b[0], lights, light), _lamp_ray(c[0], lights, light)
        shines, terms = (single(0), single(0), single(0)), (ambient, diffuse, highlight)
        if dot(highlight, highlight) > 0:
            shines = _shine(a, p[0], exponent), _shine(b, q[0], exponent), _shine(c, r[0], exponent)
        at_a = _added(at_a, a[1], p, shines[0], terms)
        at_b = _added(at_b, b[1], q, shines[1], terms)
        at_c = _added(at_c, c[1], r, shines[2], terms)
    return _levels(at_a), _levels(at_b), _levels(at_c)


@piece
def _texcoords(texcoords: Triple, point_m: Triple, surfaces: np.ndarray, surface: int, is_projected: bool) -> Triple:
    if not is_projected:
        return texcoords
    u = dot(row3(surfaces, surface, layout.PROJECTION), point_m) + surfaces[surface, layout.PROJECTION + 3]
    v = dot(row3(surfaces, surface, layout.PROJECTION + 4), point_m) + surfaces[surface, layout.PROJECTION + 7]
    return u, v, texcoords[2]


@piece
def planes_of(face: int) -> int:
    """Where a face's planes start."""
    return face // LANES * PLANES_PER_PATCH + face % LANES


@piece
def _fit(planes: np.ndarray, start: int, values: Triangle, weights: Triangle) -> None:
    """Write three planes, from three values at each corner."""
    for attribute in range(3):
        at_corners = double(values[0][attribute]), double(values[1][attribute]), double(values[2][attribute])
        for term in range(3):
            coefficient = dot(at_corners, (weights[0][term], weights[1][term], weights[2][term]))
            write(planes, (start + (3 * attribute + term) * LANES,), single(coefficient))


@piece
def fit_planes(
    geometry: Geometry,
    table: np.ndarray,
    surfaces: np.ndarray,
    lights: np.ndarray,
    poses: np.ndarray,
    patch: int,
    lane: int,
    triangle: Triangle,
    planes: np.ndarray,
) -> int:
    """Light a face, or on the CPU a whole patch, and write its planes. Returns its texture."""
    body, surface, start = geometry.patches[patch, 0], geometry.patches[patch, 1], patch * PLANES_PER_PATCH + lane
    points_m, normals, texcoords = geometry.points_m, geometry.normals, geometry.texcoords
    a, b, c = (
        at_corner(points_m, patch, 0, lane),
        at_corner(points_m, patch, 1, lane),
        at_corner(points_m, patch, 2, lane),
    )
    colours = _lit(
        _placed(a, at_corner(normals, patch, 0, lane), poses, body),
        _placed(b, at_corner(normals, patch, 1, lane), poses, body),
        _placed(c, at_corner(normals, patch, 2, lane), poses, body),
        surfaces,
        surface,
        lights,
    )
    weights, texture = barycentric_planes(triangle), int(surfaces[surface, layout.TEXTURE])
    _fit(planes, start + _COLOUR, colours, weights)
    if texture != layout.NO_TEXTURE:
        is_projected = table[texture, 3] == layout.PROJECTED
        places = (
            _texcoords(at_corner(texcoords, patch, 0, lane), a, surfaces, surface, is_projected),
            _texcoords(at_corner(texcoords, patch, 1, lane), b, surfaces, surface, is_projected),
            _texcoords(at_corner(texcoords, patch, 2, lane), c, surfaces, surface, is_projected),
        )
        _fit(planes, start + _TEXCOORDS, places, weights)
    return texture


@piece
def fit_background(pixel_to_sky: np.ndarray, sky: int, far_m: float, patch: int, planes: np.ndarray) -> None:
    """As a face on the far plane: white under the sky's texture, or black."""
    for row in range(3):
        for term in range(3):
            at = patch * PLANES_PER_PATCH + (3 * row + term) * LANES
            planes[at + _COLOUR] = 255 / far_m if term == 2 and sky != layout.NO_TEXTURE else 0.0
            planes[at + _TEXCOORDS] = pixel_to_sky[row, term]


@piece
def _over_depth(planes: np.ndarray, at: int, x: Number, y: Number) -> Triple:
    return (
        at_pixel(stored(planes, at), x, y),
        at_pixel(stored(planes, at + 3 * LANES), x, y),
        at_pixel(stored(planes, at + 6 * LANES), x, y),
    )


@piece
def _byte(value: Number) -> Number:
    return whole(min(max(value + f32(0.5), f32(0)), f32(255)))


@piece
def colour_at(planes: np.ndarray, start: int, x: Number, y: Number, z_m: Number) -> Number:
    """A face's lit colour at a pixel, with red in the lowest byte."""
    red, green, blue = _over_depth(planes, start + _COLOUR, x, y)
    return _byte(red * z_m) | _byte(green * z_m) << 8 | _byte(blue * z_m) << 16


@piece
def _wrapped(coordinate: Number, size: int) -> Number:
    return whole(min((coordinate - floor(coordinate)) * f32(size), f32(size - 1)))


@piece
def _cube_offset(x: Number, y: Number, z: Number, size: int) -> Number:
    """The texel that a direction points at, among six faces in OpenGL's order and orientation."""
    on_x, on_y = abs(x) >= max(abs(y), abs(z)), abs(y) >= abs(z)
    major = where(on_x, x, where(on_y, y, z))
    sign = where(major > f32(0), single(1), f32(-1))
    face = where(on_x, f32(0.5), where(on_y, single(2.5), f32(4.5))) - f32(0.5) * sign
    u, v = where(on_x, -z * sign, where(on_y, x, x * sign)), where(on_x, -y, where(on_y, z * sign, -y))
    k, middle = f32(0.4999 * size) / (abs(major) + f32(1e-30)), f32(size / 2)
    return (whole(face) * size + whole(middle + v * k)) * size + whole(middle + u * k)


@piece
def texel_at(
    planes: np.ndarray, start: int, table: np.ndarray, texture: int, x: Number, y: Number, z_m: Number
) -> Number:
    """The index in `Textures.texels` of what a face has at a pixel."""
    (u, v, w), (first, columns, rows) = _over_depth(planes, start + _TEXCOORDS, x, y), row3(table, texture, 0)
    if table[texture, 3] == layout.CUBE:
        return whole(first + _cube_offset(u, v, w, columns))
    return whole(first + _wrapped(v * z_m, rows) * columns + _wrapped(u * z_m, columns))


@piece
def _product(colour: Number, shade: Number, shift: int) -> Number:
    return ((colour >> shift & 255) * (shade >> shift & 255) + 255) >> 8 << shift


@piece
def tinted(colour: Number, texels: np.ndarray, texel: Number) -> Number:
    """A colour times a texel."""
    shade = gather(texels, min(max(texel, 0), len(texels) - 1))  # A NaN must not read outside the array.
    return _product(colour, shade, 0) | _product(colour, shade, 8) | _product(colour, shade, 16)
