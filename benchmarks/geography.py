"""Time to match a table's counties to the map, and to build an adjacency matrix from pairs of ids."""

import io
import sys
from functools import partial

import numpy as np
import pandas as pd
from measurement import MeasurementTable, measure_milliseconds, measure_seconds

import cenpois_spatial as cp
from cenpois_spatial.geography.area_codes import add_area_codes
from cenpois_spatial.geography.graph import build_map_adjacency
from cenpois_spatial.geography.joining import convert_to_map_ids


def main():
    measurements, counties = MeasurementTable(), cp.us_counties()
    id_table = pd.DataFrame(counties[["fips"]])
    edge_indices = np.transpose(build_map_adjacency(counties).nonzero())
    id_pairs = pd.DataFrame(counties["fips"].to_numpy()[edge_indices], columns=["a", "b"]).query("a < b")
    milliseconds = measure_milliseconds(partial(build_map_adjacency, id_table, "fips", id_pairs), 20)
    measurements.add_row("The nation's neighbours from pairs of ids", milliseconds, "ms", target=1.5)
    milliseconds = measure_milliseconds(partial(convert_to_map_ids, id_table, counties, "fips"), 20)
    measurements.add_row("Checking that ids need no conversion", milliseconds, "ms", target=0.1)

    cells = pd.MultiIndex.from_product([range(2000, 2020), range(11)], names=["year", "age"])
    table = pd.DataFrame(counties[["state", "name"]]).merge(cells.to_frame(index=False), how="cross")
    table = table.assign(cases=7, population=9000)
    csv_bytes = table.rename(columns={"name": "county"}).to_csv(index=False).encode()
    seconds = measure_seconds(lambda: cp.read_table(io.BytesIO(csv_bytes)))
    measurements.add_row(f"Read {len(table):,} rows", seconds, target=3)
    seconds = measure_seconds(partial(add_area_codes, table), 2)
    measurements.add_row("Match their county names", seconds, target=1)
    return measurements.exit_status


if __name__ == "__main__":
    sys.exit(main())
