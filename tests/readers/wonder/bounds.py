"""Extraction of count bounds for assertions."""


def list_bounds(cells, keys=("fips", "year")):
    """Return the [low, high] bounds of the deaths in `cells`, sorted by `keys`."""
    return cells.sort_values(list(keys))[["deaths_low", "deaths_high"]].to_numpy().tolist()
