"""Queen and rook contiguity of polygons, with a tolerance for digitizing errors."""

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components
lazy from geopandas import GeoDataFrame, GeoSeries
lazy from libpysal.graph import Graph

from cenpois_spatial.errors import ByInterface, DataError, MessagePart, Option, format_values, warn
from cenpois_spatial.geography.counties import find_bundled_adjacency

# A relative gap is a distance divided by the width of the smaller polygon: the square root of its area.
# This is the largest that counts as a digitizing error: 200 m between typical US counties, and 1.5 m
# between city tracts. A larger gap is water.
_GAP_TOLERANCE = 0.005
# The largest relative gap that is closed in a map that has gaps throughout.
_MAX_SYSTEMATIC_GAP = 0.1
# Disjoint polygons whose median relative gap is below this are too close together to be islands.
_MIN_ISLAND_GAP = 0.5
# The number of polygons whose gaps are measured, at most.
_GAP_SAMPLE_SIZE = 200
# Polygons that run side by side for over this multiple of the tolerance share a border, not just a corner.
_MIN_BORDER_RATIO = 4
# A distance below this fraction of the tolerance is floating-point error.
_ROUNDING_RATIO = 1e-6
# The DE-9IM pattern of two geometries whose boundaries intersect in a line.
_SHARED_EDGE_PATTERN = "****1****"


def compute_contiguity(
    gdf: GeoDataFrame, rook: bool = False, require_neighbours: bool = True
) -> sparse.csr_array:
    """Return the symmetric binary adjacency matrix of the areas of `gdf`, in row order.

    Queen neighbours share at least a point, and `rook` neighbours a border segment. Both tolerate sliver
    gaps, overlaps, unmatched vertices and invalid polygons. If neighbours are `required`, a map without
    any gives a `DataError`, or a warning if its areas may be islands.
    """
    geometries = _get_valid_polygons(gdf)
    if not rook and (bundled_adjacency := find_bundled_adjacency(geometries)) is not None:
        return bundled_adjacency
    adjacency = compute_polygon_adjacency(geometries, rook)
    components = connected_components(adjacency)[1]
    if len(geometries) <= 2 or np.bincount(components).max() > len(geometries) / 2:
        return adjacency
    gaps = _sample_component_gaps(geometries, components)
    is_closable = gaps <= _MAX_SYSTEMATIC_GAP
    if is_closable.mean() > 1 / 2:
        tolerance = 2 * gaps[is_closable].max()
        warn(
            f"The map has gaps between its areas. Gaps of up to {tolerance:.0%} of an area's width "
            "were closed.",
            code="map_gaps_closed",
        )
        return compute_polygon_adjacency(geometries, rook, max(tolerance, _GAP_TOLERANCE))
    if require_neighbours and adjacency.nnz == 0:
        message: MessagePart = [
            "No two areas of the map touch, so no area has neighbours. Specify the neighbours with ",
            [Option("graph"), ", or fit without them: ", Option("spatial", "iid"), "."],
        ]
        if np.median(gaps) < _MIN_ISLAND_GAP:
            raise DataError(message, code="no_neighbours")
        warn(message, code="no_neighbours")
    return adjacency


def _sample_component_gaps(geometries: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Return the relative gap to the nearest other connected component, up to 1, for a sample of polygons."""
    widths = np.sqrt(shapely.area(geometries))
    sample = np.flatnonzero(widths > 0)[:: len(geometries) // _GAP_SAMPLE_SIZE + 1]
    sample_indices, nearby = shapely.STRtree(geometries).query(geometries[sample], "dwithin", widths[sample])
    is_disconnected = (components[sample[sample_indices]] != components[nearby]) & (widths[nearby] > 0)
    sample_indices, nearby = sample_indices[is_disconnected], nearby[is_disconnected]
    sampled = sample[sample_indices]
    distances = shapely.distance(geometries[sampled], geometries[nearby])
    gaps = np.ones(len(sample))
    np.minimum.at(gaps, sample_indices, distances / np.minimum(widths[sampled], widths[nearby]))
    # Under rook contiguity, polygons that meet at a corner are disconnected without a gap.
    return np.where(gaps > _GAP_TOLERANCE, gaps, 1)


def compute_polygon_adjacency(
    geometries: np.ndarray, rook: bool = False, tolerance: float = _GAP_TOLERANCE
) -> sparse.csr_array:
    """Return the adjacency matrix of an array of polygons, closing relative gaps of up to `tolerance`."""
    geometries = geometries.copy()
    is_invalid = ~shapely.is_valid(geometries)
    geometries[is_invalid] = shapely.make_valid(geometries[is_invalid], method="structure")
    index = _ProximityIndex(geometries, tolerance)

    intersecting = _find_intersecting_pairs(geometries)
    nearby = index.find_nearby_pairs(intersecting)
    if rook:
        shares_edge = shapely.relate_pattern(*geometries[intersecting], _SHARED_EDGE_PATTERN)
        candidates = np.hstack([intersecting[:, ~shares_edge], nearby])
        pairs = np.hstack([intersecting[:, shares_edge], index.select_bordering_pairs(candidates)])
    else:
        # Where four polygons nearly meet, two of them separate the other two, and the gap is no error.
        is_separated = index.is_separated(nearby)
        is_separated[is_separated] = ~index.is_within_tolerance(nearby[:, is_separated], _ROUNDING_RATIO)
        bordering = index.select_bordering_pairs(nearby[:, is_separated])
        pairs = np.hstack([intersecting, nearby[:, ~is_separated], bordering])
    rows, columns = np.hstack([pairs, pairs[::-1]])
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(geometries),) * 2)


def _get_valid_polygons(gdf: GeoDataFrame) -> np.ndarray:
    """Return the geometries of `gdf`. Raise a `DataError` unless they are polygons with finite bounds."""
    remedy: MessagePart = [
        ByInterface("Pass a GeoDataFrame", "Use a map"),
        [" of polygons, or specify the neighbours with ", Option("graph"), "."],
    ]
    if getattr(gdf, "active_geometry_name", None) not in gdf.columns:
        raise DataError(
            "The map has no geometry, so its neighbours are unknown. ", remedy, code="no_geometry"
        )
    geometries = gdf.geometry.to_numpy()
    is_missing = shapely.is_missing(geometries) | shapely.is_empty(geometries)
    if is_missing.all():
        raise DataError(f"The map's column {gdf.geometry.name!r} is empty. ", remedy, code="no_geometry")
    is_point_or_line = ~is_missing & (shapely.get_dimensions(geometries) < 2)
    if is_point_or_line.any():
        raise DataError(
            f"The map's column {gdf.geometry.name!r} contains points or lines, which have no borders "
            f"(rows {format_values(gdf.index[is_point_or_line])}). ",
            remedy,
            code="non_polygon_geometry",
        )
    if not np.isfinite(shapely.bounds(geometries[~is_missing])).all():
        raise DataError(
            "The map has infinite coordinates, which indicates a wrong CRS. Correct it",
            [ByInterface(" with set_crs"), "."],
            code="invalid_geometry",
        )
    if is_missing.any():
        warn(
            f"Rows {format_values(gdf.index[is_missing])} of the map have no geometry, so they have no "
            "neighbours.",
            code="empty_geometry",
        )
    return geometries


def _find_intersecting_pairs(geometries: np.ndarray) -> np.ndarray:
    """Return the (2, pair_count) indices, lower first, of geometries with a common point, vertex or not."""
    edges = Graph.build_fuzzy_contiguity(GeoSeries(geometries)).adjacency.index
    pairs = np.array([edges.get_level_values(0), edges.get_level_values(1)], dtype=np.int64)
    return pairs[:, pairs[0] < pairs[1]]


class _ProximityIndex:
    """A spatial index of polygons that nearly touch. `pairs` are index arrays of shape (2, pair_count)."""

    def __init__(self, geometries: np.ndarray, relative_tolerance: float) -> None:
        self.geometries = geometries
        self.boundaries = shapely.boundary(geometries)
        self.tree = shapely.STRtree(geometries)
        self.tolerances = relative_tolerance * np.sqrt(shapely.area(geometries))
        self.padded_bounds = shapely.bounds(geometries) + self.tolerances[:, None] * [-1, -1, 1, 1]

    def find_nearby_pairs(self, intersecting: np.ndarray) -> np.ndarray:
        """Return the pairs that are within the tolerance of each other and not in `intersecting`."""
        pairs = self.tree.query(shapely.box(*self.padded_bounds.T))
        pairs = pairs[:, pairs[0] < pairs[1]]
        strides = np.array([len(self.geometries), 1])
        pairs = pairs[:, ~np.isin(strides @ pairs, strides @ intersecting)]
        return pairs[:, self.is_within_tolerance(pairs)]

    def is_within_tolerance(self, pairs: np.ndarray, factor: float = 1) -> np.ndarray:
        """Return a mask of the `pairs` whose distance is at most `factor` times their smaller tolerance."""
        return shapely.dwithin(*self.geometries[pairs], factor * self.tolerances[pairs].min(axis=0))

    def is_separated(self, pairs: np.ndarray) -> np.ndarray:
        """Return a mask of the `pairs` whose two closest points both lie on a third polygon's boundary."""
        shortest_lines = shapely.shortest_line(*self.geometries[pairs])
        endpoints = shapely.get_coordinates(shortest_lines).reshape(-1, 2, 2)
        start_points = shapely.points(endpoints[:, 0])
        pair_indices, third = self.tree.query(start_points)
        is_third = (third != pairs[:, pair_indices]).all(axis=0)
        pair_indices, third = pair_indices[is_third], third[is_third]
        starts, ends = endpoints[pair_indices, 0], endpoints[pair_indices, 1]
        max_error = _ROUNDING_RATIO * np.hypot(*(starts - ends).T)
        touches_both = shapely.dwithin(self.boundaries[third], start_points[pair_indices], max_error)
        touches_both &= shapely.dwithin(self.boundaries[third], shapely.points(ends), max_error)
        return np.isin(np.arange(pairs.shape[1]), pair_indices[touches_both])

    def select_bordering_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """Return the `pairs` that run side by side for a border's length with no polygon between them."""
        # The smaller polygon of each pair comes first.
        pairs = np.where(self.tolerances[pairs[0]] <= self.tolerances[pairs[1]], pairs, pairs[::-1])
        bounds = self.padded_bounds[pairs]
        overlaps = bounds[..., 2:].min(axis=0) - bounds[..., :2].max(axis=0)
        pairs = pairs[:, np.hypot(*overlaps.T) > _MIN_BORDER_RATIO * self.tolerances[pairs[0]]]

        smaller, inverse = np.unique(pairs[0], return_inverse=True)
        buffers = shapely.buffer(self.geometries[smaller], self.tolerances[smaller], quad_segs=1)
        borders = shapely.intersection(shapely.boundary(buffers)[inverse], self.geometries[pairs[1]])
        pairs = pairs[:, shapely.length(borders) > _MIN_BORDER_RATIO * self.tolerances[pairs[0]]]

        is_bordering = ~self.is_separated(pairs)
        separated = pairs[:, ~is_bordering]
        is_bordering[~is_bordering] = [self._has_unobstructed_border(*pair) for pair in separated.T]
        return pairs[:, is_bordering]

    def _has_unobstructed_border(self, smaller: int, larger: int) -> bool:
        """Return True if a border's length of `smaller` is near `larger` and touches no third polygon."""
        tolerance = self.tolerances[smaller]
        nearby_part = shapely.intersection(self.geometries[larger], shapely.box(*self.padded_bounds[smaller]))
        border = shapely.intersection(
            self.boundaries[smaller], shapely.buffer(nearby_part, tolerance, quad_segs=1)
        )
        for third in np.setdiff1d(self.tree.query(border), [smaller, larger]):
            obstacle = shapely.buffer(self.geometries[third], _ROUNDING_RATIO * tolerance, quad_segs=1)
            border = shapely.difference(border, obstacle)
        return bool(shapely.length(border) > _MIN_BORDER_RATIO * tolerance)
