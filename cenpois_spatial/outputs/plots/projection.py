"""Equal-area projection of polygons, with insets for the outlying regions of the United States."""

import numpy as np
import shapely
from pyproj import CRS, Transformer

type Captions = dict[str, tuple[float, float]]
"""The projected position of the top centre of each inset's caption, by its text."""

_MAINLAND = "Contiguous states"
# West, south, east and north in degrees. Longitudes run from -360 to 0, so that no region wraps around.
_US_REGION_BOUNDS = {
    _MAINLAND: (-125, 24, -66.5, 49.5),
    "Alaska": (-190, 51, -129.9, 72),
    "Hawaii": (-179, 18, -154, 29),
    "Puerto Rico": (-68.1, 17.5, -65.15, 18.6),
    "Virgin Islands": (-65.15, 17.5, -64.4, 18.6),
    "Guam": (-216, 13, -214.5, 13.9),
    "N. Marianas": (-216, 13.9, -213, 21),
    "Am. Samoa": (-172, -15, -168, -10),
}
_ALBERS_US = "+proj=aea +lat_0=23 +lon_0=-96 +lat_1=29.5 +lat_2=45.5 +ellps=GRS80"
# Left, bottom, right and top of empty space around the mainland, in kilometres of that projection.
_NATIONAL_INSET_FRAMES = {
    "Alaska": (-2500, 130, -1230, 950),
    "Hawaii": (-1180, 130, -560, 540),
    "Puerto Rico": (700, 250, 1150, 450),
}
_METRES_PER_KILOMETRE = 1000.0
# A mainland that spans more than these degrees is drawn as the national map.
_NATIONAL_LONGITUDE_SPAN, _NATIONAL_LATITUDE_SPAN = 40, 18
# The Hawaiian atolls west of this longitude would shrink the inhabited islands to dots.
_ATOLL_LONGITUDE = -161
# A map that spans this many degrees of longitude needs a world projection.
_WORLD_LONGITUDE_SPAN = 200

# Other insets form a row below the map. These lengths are fractions of the map's longer side.
_INSET_ROW_GAP = 0.06
_CAPTION_GAP = 0.004
_NATIONAL_INSET_WIDTH, _ALASKA_INSET_WIDTH, _DEFAULT_INSET_WIDTH = 0.08, 0.5, 0.25
# These are multiples of an inset's width. Narrow insets need more space for their captions.
_INSET_HEIGHT = 0.7
_NATIONAL_INSET_PITCH, _DEFAULT_INSET_PITCH = 1.5, 1.1


def convert_to_degrees(polygons: np.ndarray, crs: CRS | None) -> np.ndarray | None:
    """Return `polygons` in longitude and latitude, or None if their coordinates are not geographic."""
    if crs is not None and crs.is_projected:
        transformer = Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        polygons = shapely.transform(polygons, transformer.transform, interleaved=False)
    points = shapely.get_coordinates(polygons)
    if not (np.abs(points) <= (360, 90)).all():
        return None
    if crs is not None and crs.geodetic_crs is not None:
        return polygons
    # Without a CRS, coordinates in that range are degrees unless they look like a synthetic grid.
    is_at_origin = (points.min(axis=0) <= 1).all() and (points.max(axis=0) >= 0).all()
    return None if is_at_origin or (points % 0.5 == 0).all() else polygons


def project_with_insets(polygons: np.ndarray, area_indices: np.ndarray) -> tuple[np.ndarray, Captions]:
    """Return `polygons`, which are in degrees, projected; and the captions of any insets.

    `area_indices` gives the area of each polygon. A remote Hawaiian atoll is omitted, as None, if its
    area has other polygons.
    """
    bounds = shapely.bounds(polygons)
    longitudes = (bounds[:, 0] + bounds[:, 2]) / 2 % 360 - 360
    latitudes = (bounds[:, 1] + bounds[:, 3]) / 2
    regions = _find_us_regions(longitudes, latitudes)
    if (regions == "").any():
        return _project_equal_area(polygons), {}

    main_region, *inset_regions = (name for name in _US_REGION_BOUNDS if (regions == name).any())
    is_main = regions == main_region
    is_national = bool(
        main_region == _MAINLAND
        and np.ptp(longitudes[is_main]) > _NATIONAL_LONGITUDE_SPAN
        and np.ptp(latitudes[is_main]) > _NATIONAL_LATITUDE_SPAN
    )
    projected = np.full(len(polygons), None)
    projected[is_main] = _project_equal_area(polygons[is_main], _ALBERS_US if is_national else None)

    is_atoll = (regions == "Hawaii") & (longitudes < _ATOLL_LONGITUDE)
    is_omitted = is_atoll & np.isin(area_indices, area_indices[~is_atoll])
    frames, captions = _arrange_insets(inset_regions, shapely.total_bounds(projected), is_national)
    for name, frame in frames.items():
        is_in_inset = (regions == name) & ~is_omitted
        projected[is_in_inset] = _scale_into_frame(_project_equal_area(polygons[is_in_inset]), frame)
    return projected, captions


def _find_us_regions(longitudes: np.ndarray, latitudes: np.ndarray) -> np.ndarray:
    """Return the name of the US region that contains each point, or "" if there is none."""
    regions = np.full(len(longitudes), "", dtype=object)
    for name, (west, south, east, north) in _US_REGION_BOUNDS.items():
        regions[(west <= longitudes) & (longitudes < east) & (south <= latitudes) & (latitudes < north)] = (
            name
        )
    return regions


def _arrange_insets(
    names: list[str], main_bounds: np.ndarray, is_national: bool
) -> tuple[dict[str, np.ndarray], Captions]:
    """Return the frame (left, bottom, right, top) and the caption position of each inset in `names`."""
    left, bottom, right, top = main_bounds
    map_size = max(right - left, top - bottom)
    row_top = bottom - _INSET_ROW_GAP * map_size
    frames, captions = {}, {}
    for name in names:
        if is_national and name in _NATIONAL_INSET_FRAMES:
            frame = np.array(_NATIONAL_INSET_FRAMES[name]) * _METRES_PER_KILOMETRE
        else:
            regional_width = _ALASKA_INSET_WIDTH if name == "Alaska" else _DEFAULT_INSET_WIDTH
            width = map_size * (_NATIONAL_INSET_WIDTH if is_national else regional_width)
            frame = np.array([left, row_top - _INSET_HEIGHT * width, left + width, row_top])
            left += width * (_NATIONAL_INSET_PITCH if is_national else _DEFAULT_INSET_PITCH)
        frames[name] = frame
        captions[name] = ((frame[0] + frame[2]) / 2, frame[1] - _CAPTION_GAP * map_size)
    return frames, captions


def _project_equal_area(polygons: np.ndarray, projection: str | None = None) -> np.ndarray:
    """Return `polygons` in the PROJ string `projection`, by default an equal-area one centred on them."""
    if projection is None:
        longitudes, latitudes = shapely.get_coordinates(polygons).T
        # Use whichever longitude range does not split the map.
        longitudes = min(longitudes, longitudes % 360, key=np.ptp)
        projection = "+proj=eqearth +ellps=GRS80"
        if np.ptp(longitudes) < _WORLD_LONGITUDE_SPAN:
            longitude, latitude = ((values.min() + values.max()) / 2 for values in (longitudes, latitudes))
            projection = f"+proj=laea +lon_0={longitude} +lat_0={latitude} +ellps=GRS80"
    return shapely.transform(polygons, Transformer.from_pipeline(projection).transform, interleaved=False)


def _scale_into_frame(polygons: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Return `polygons` scaled to fit `frame` and aligned with the centre of its bottom edge."""
    bounds = shapely.total_bounds(polygons)
    scale = ((frame[2:] - frame[:2]) / (bounds[2:] - bounds[:2])).min()
    origin, target = (np.array([(box[0] + box[2]) / 2, box[1]]) for box in (bounds, frame))
    return shapely.transform(polygons, lambda points: (points - origin) * scale + target)
