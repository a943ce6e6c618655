"""The layout of a map: its projected polygons, borders, captions and bounds."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoSeries

from cenpois_spatial.errors import DataError
from cenpois_spatial.outputs.plots.projection import Captions, convert_to_degrees, project_with_insets

# A map with more vertices than this is simplified, with a tolerance of one printed dot.
_MAX_VERTEX_COUNT = 200_000
_PRINTED_DOT_COUNT = 5000  # Along the map's longer side.
# A ring is a sliver below this ratio of its area to its squared length. That of a circle is 0.08.
_MIN_RING_COMPACTNESS = 5e-4
# Fractions of the map's longer side.
_CAPTION_HEIGHT, _MARGIN = 0.02, 0.01


@dataclass(frozen=True)
class Layout:
    """The projected geometry of a map."""

    shapes: np.ndarray
    """One MultiPolygon for each area, or None. Holes have the opposite orientation to their shells."""
    borders: list[np.ndarray]
    """The rings around each state, or around the whole map, each of shape (vertices, 2)."""
    captions: Captions
    bounds: tuple[float, float, float, float]
    """Left, bottom, right and top."""

    @property
    def aspect(self) -> float:
        """The ratio of height to width."""
        left, bottom, right, top = self.bounds
        return (top - bottom) / (right - left)

    @cached_property
    def ragged_vertices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All vertices, of shape (vertices, 2), and the offsets in them of each ring and of each area."""
        _, vertices, (ring_offsets, polygon_rings, area_polygons) = shapely.to_ragged_array(self.shapes)
        return vertices, ring_offsets, ring_offsets[polygon_rings[area_polygons]]


def has_geometry(areas: pd.DataFrame | None) -> bool:
    """Return True if `areas` is a GeoDataFrame with an active geometry column."""
    return areas is not None and getattr(areas, "active_geometry_name", None) in areas.columns


def build_table_layout(areas: pd.DataFrame) -> Layout:
    """Return the layout of a table with one row for each area. A `state` column defines the borders."""
    if not has_geometry(areas):
        raise DataError(
            "The areas have no geometry to draw. Fit on a GeoDataFrame of polygons, such as us_counties(), "
            "or merge the results onto one.",
            code="no_geometry",
        )
    return build_layout(areas.geometry, pd.factorize(areas["state"])[0] if "state" in areas else None)


def build_layout(geometry: GeoSeries, state_codes: np.ndarray | None = None) -> Layout:
    """Return the layout of `geometry`, with a border around each group of equal `state_codes`."""
    polygons, area_indices = _extract_polygons(geometry.to_numpy())
    captions: Captions = {}
    if (geographic_polygons := convert_to_degrees(polygons, geometry.crs)) is not None:
        polygons, captions = project_with_insets(geographic_polygons, area_indices)
        is_drawn = ~shapely.is_missing(polygons)
        polygons, area_indices = polygons[is_drawn], area_indices[is_drawn]

    left, bottom, right, top = shapely.total_bounds(polygons)
    map_size = max(right - left, top - bottom)
    group_codes = np.zeros(len(polygons)) if state_codes is None else state_codes[area_indices]
    borders = _compute_borders(polygons, group_codes)
    if shapely.get_num_coordinates(polygons).sum() > _MAX_VERTEX_COUNT:
        tolerance = map_size / _PRINTED_DOT_COUNT
        polygons, borders = shapely.simplify(polygons, tolerance), shapely.simplify(borders, tolerance)
    shapes = np.full(len(geometry), None)
    shapely.multipolygons(shapely.orient_polygons(polygons), indices=area_indices, out=shapes)
    bottom = min([bottom, *(y - _CAPTION_HEIGHT * map_size for _, y in captions.values())])
    margin = _MARGIN * map_size
    bounds = (left - margin, bottom - margin, right + margin, top + margin)
    return Layout(shapes, [shapely.get_coordinates(ring) for ring in borders], captions, bounds)


def _extract_polygons(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the non-empty single polygons in `shapes`, and the index in `shapes` of each."""
    members, shape_indices = shapely.get_parts(shapes, return_index=True)
    # A geometry collection may contain multipolygons, so split twice.
    parts, member_indices = shapely.get_parts(members, return_index=True)
    is_polygon = (shapely.get_dimensions(parts) == 2) & ~shapely.is_empty(parts)
    if not is_polygon.any():
        raise DataError(
            "The areas have no polygons to draw. Fit on a GeoDataFrame of polygons.", code="no_geometry"
        )
    return shapely.force_2d(parts[is_polygon]), shape_indices[member_indices[is_polygon]]


def _compute_borders(polygons: np.ndarray, group_codes: np.ndarray) -> np.ndarray:
    """Return the rings of the union of each group's polygons, without the slivers between polygons."""
    unions = [_compute_union(polygons[group_codes == code]) for code in np.unique(group_codes)]
    rings = shapely.get_rings(shapely.get_parts(unions))
    return rings[shapely.area(shapely.polygons(rings)) > _MIN_RING_COMPACTNESS * shapely.length(rings) ** 2]


def _compute_union(polygons: np.ndarray) -> shapely.Geometry:
    """Return the union of `polygons`, by the faster coverage union if their edges match exactly."""
    with suppress(shapely.errors.GEOSException):
        union = shapely.coverage_union_all(polygons)
        if union.is_valid:
            return union
    return shapely.union_all(shapely.make_valid(polygons, method="structure", keep_collapsed=False))
