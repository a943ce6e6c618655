"""The bundled maps of US counties."""

from collections.abc import Collection
from functools import cache
from importlib.resources import files
from numbers import Integral

import numpy as np
from scipy import sparse
lazy import shapely
lazy from geopandas import GeoDataFrame

from cenpois_spatial.errors import DataError
from cenpois_spatial.geography.fips import ADDED_BY_2022, DROPPED_BY_2022
from cenpois_spatial.geography.states import STATE_NAMES, STATES_AND_DC, States, parse_state_codes

# The first year whose map has Connecticut's planning regions.
FIRST_YEAR_OF_REGIONS = 2022
# A `year` outside this range is a typing error.
_MIN_YEAR, _MAX_YEAR = 1900, 2200
_NAD83 = "EPSG:4269"


def us_counties(states: States | None = None, year: int = 2017) -> GeoDataFrame:
    """Return the bundled map of US counties.

    Parameters
    ----------
    states : str, int or an iterable of these, optional
        The states to include, by name, postal code or FIPS code. The default is the 50 states and DC.
        Puerto Rico is included only if it is named.
    year : int, default 2017
        A year before 2022 selects the 3,142 counties of 2017, and a later one the current 3,144. The
        current map has Connecticut's nine planning regions in place of its eight counties, and Chugach
        and Copper River, Alaska, in place of Valdez-Cordova.

    Returns
    -------
    geopandas.GeoDataFrame
        One row per county, sorted by code, with the columns `fips`, `name`, `state`, `state_fips` and
        `geometry` (NAD83 longitude and latitude).

    Raises
    ------
    DataError
        If a state is not on the map, or `year` is not a four-digit year.
    """
    return build_county_map(list_county_codes(states, year))


def list_county_codes(states: States | None = None, year: int = 2017) -> list[str]:
    """Return the sorted `fips` codes of `us_counties`, without loading the geometries."""
    if not isinstance(year, Integral) or not _MIN_YEAR <= year <= _MAX_YEAR:
        raise DataError(
            f"year= must be one four-digit year, such as 2023, not {year!r}.", code="invalid_argument"
        )
    state_codes = set(STATES_AND_DC if states is None else parse_state_codes(states))
    excluded = DROPPED_BY_2022 if year >= FIRST_YEAR_OF_REGIONS else ADDED_BY_2022
    return [code for code in get_county_names() if code[:2] in state_codes and code not in excluded]


@cache
def get_county_names() -> dict[str, str]:
    """Return the name of every bundled county, of either year, by its FIPS code."""
    return dict(zip(_load_array("fips").tolist(), _load_array("name").tolist(), strict=True))


def build_county_map(codes: Collection[str]) -> GeoDataFrame:
    """Return the bundled counties, of either year, whose FIPS codes are in `codes`."""
    is_selected = np.isin(_load_array("fips"), list(codes))
    fips = _load_array("fips")[is_selected]
    state_fips = fips.astype("U2")
    columns = {
        "fips": fips,
        "name": _load_array("name")[is_selected],
        "state": np.array([STATE_NAMES[code] for code in state_fips]),
        "state_fips": state_fips,
        "geometry": _load_geometries()[is_selected],
    }
    return GeoDataFrame(columns, crs=_NAD83)


def find_bundled_adjacency(geometries: np.ndarray) -> sparse.csr_array | None:
    """Return the stored queen adjacency of `geometries`, or None unless they are distinct bundled counties.

    Each geometry must equal its county's, vertex for vertex.
    """
    county_count = len(_load_array("fips"))
    if len(geometries) > county_count:
        return None
    indices = [_index_by_bounds().get(bounds.tobytes(), -1) for bounds in shapely.bounds(geometries)]
    if -1 in indices or len(set(indices)) < len(indices):
        return None
    bundled_coordinates = shapely.get_coordinates(_load_geometries()[indices])
    if not np.array_equal(shapely.get_coordinates(geometries), bundled_coordinates):
        return None
    codes = set(_load_array("fips")[indices].tolist())
    if {code[:2] for code in codes & ADDED_BY_2022} & {code[:2] for code in codes & DROPPED_BY_2022}:
        return None  # Areas of different years overlap, and such pairs are not stored.
    rows, columns = _load_array("neighbours")
    upper_triangle = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(county_count,) * 2)
    return (upper_triangle + upper_triangle.T)[indices][:, indices].sorted_indices()


@cache
def _load_array(name: str) -> np.ndarray:
    with (files("cenpois_spatial") / "data" / "us_counties.npz").open("rb") as file:
        return np.load(file)[name]


@cache
def _load_geometries() -> np.ndarray:
    offsets = _load_array("rings"), _load_array("polygons"), _load_array("counties")
    return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, _load_array("coordinates"), offsets)


@cache
def _index_by_bounds() -> dict[bytes, int]:
    """Return each bundled county's index by the bytes of its bounding box, which is unique."""
    return {bounds.tobytes(): index for index, bounds in enumerate(shapely.bounds(_load_geometries()))}
