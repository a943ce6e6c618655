"""Conversion of every form of `graph=` to an adjacency matrix in the map's row order."""

import io
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial._utils.columns import (
    MAX_AREAS,
    is_numeric,
    normalize_text,
    to_float_array,
    validate_size,
    validate_table,
)
from cenpois_spatial._utils.files import File, get_file_name, unpack_file
from cenpois_spatial.errors import ByInterface, DataError, MessagePart, Option, format_values, warn
from cenpois_spatial.geography.ids import IdIndex, get_map_ids, normalize_id
lazy from cenpois_spatial.geography import contiguity

# The map indices of both ends of each edge, with -1 for an area that is not on the map.
type Edges = tuple[np.ndarray, np.ndarray]

_MAX_EDGES = 10_000_000
_MAX_FILE_BYTES = 200_000_000
# The number of characters of a path that an error message quotes.
_MAX_QUOTED_PATH_LENGTH = 300
# Longer ids may overflow int64.
_MAX_INTEGER_ID_DIGITS = 17
# The limit of `_compute_edge_randomness`. Each state's graph scores below 0.45, even on centroids, and a
# shuffled graph scores near 1.
_MAX_EDGE_RANDOMNESS = 0.6
# The baseline of that score uses all pairs of areas up to this map size, and a random sample above it.
_MAX_AREAS_FOR_ALL_PAIRS = 64
_BASELINE_SAMPLE_SIZE = 2000
# The score is undefined if the baseline's distances vary by less than this fraction of their mean.
_MIN_RELATIVE_DISTANCE_RANGE = 1e-9
_ACCEPTED_FORMS: MessagePart = [
    [Option("graph"), ' takes "queen", "rook", '],
    ByInterface("a libpysal Graph or W, a two-column DataFrame of id pairs, a SciPy sparse matrix, "),
    "or a .graph, .gal or .csv file.",
]


def build_map_adjacency(gdf: pd.DataFrame, area: str | None = None, graph: Any = None) -> sparse.csr_array:
    """Validate the map `gdf`, and return `build_adjacency` for the ids in its column `area`."""
    validate_table(gdf, "The map", MAX_AREAS)
    return build_adjacency(gdf, get_map_ids(gdf, area)[0], graph)


def find_geometry_column(gdf: pd.DataFrame) -> str | None:
    """Return the name of the active geometry column of `gdf`, or None if it has none."""
    name = getattr(gdf, "active_geometry_name", None)
    return name if name is not None and name in gdf.columns else None


def build_adjacency(
    gdf: pd.DataFrame, ids: IdIndex, graph: Any, require_neighbours: bool = True
) -> sparse.csr_array:
    """Return the adjacency matrix of `graph`: symmetric and binary, with a zero diagonal, in `gdf`'s order.

    `ids` are the ids of the rows of `gdf`. A `graph` of None means queen contiguity. If neighbours are not
    `required`, a map in which no two areas touch is valid.
    """
    if graph is None or (isinstance(graph, str) and normalize_text(graph) in ("queen", "rook")):
        is_rook = normalize_text(graph) == "rook"
        sources, targets = contiguity.compute_contiguity(gdf, is_rook, require_neighbours).nonzero()
        return _build_symmetric_matrix(sources, targets, len(ids))
    sources, targets = _convert_graph(gdf, ids, graph)
    if not (is_valid := (sources >= 0) & (targets >= 0) & (sources != targets)).all():
        sources, targets = sources[is_valid], targets[is_valid]
    if _compute_edge_randomness(gdf, sources, targets) > _MAX_EDGE_RANDOMNESS:
        warn(
            "The graph's neighbours are almost as distant on the map as random pairs of areas. If the graph "
            "was built for another order of the rows, rebuild it, or pass pairs of ids.",
            code="graph_order_mismatch",
        )
    return _build_symmetric_matrix(sources, targets, len(ids))


def _build_symmetric_matrix(sources: np.ndarray, targets: np.ndarray, area_count: int) -> sparse.csr_array:
    """Return the binary CSR matrix that has each edge in both directions, with sorted, unique indices."""
    # Row and column are packed into one integer, so that one sort orders both.
    bit_count = area_count.bit_length()
    dtype = np.int32 if 2 * bit_count < np.iinfo(np.int32).bits else np.int64
    sources, targets = sources.astype(dtype), targets.astype(dtype)
    entries = np.concatenate([sources << bit_count | targets, targets << bit_count | sources])
    entries.sort()
    if (is_duplicate := entries[1:] == entries[:-1]).any():
        entries = np.delete(entries, np.flatnonzero(is_duplicate))
    row_pointers = np.bincount((entries >> bit_count) + 1, minlength=area_count + 1).cumsum(dtype=np.int32)
    columns = (entries & ((1 << bit_count) - 1)).astype(np.int32, copy=False)
    return sparse.csr_array((np.ones(len(entries)), columns, row_pointers), shape=(area_count, area_count))


def _validate_edge_count(edge_count: int) -> None:
    remedy = "A graph must list near neighbours only, not distances."
    validate_size(edge_count, _MAX_EDGES, "pairs of neighbours", remedy)


def _compute_edge_randomness(gdf: pd.DataFrame, sources: np.ndarray, targets: np.ndarray) -> float:
    """Return the edges' mean length on a scale from 0 (the closest pairs) to 1 (random pairs of areas).

    A graph that was built for another row order scores near 1. The zero of the scale is the mean length of
    equally many closest pairs, which is positive for points or a dense graph. Return NaN if the map has no
    geometry or the scale is degenerate.
    """
    if len(sources) == 0 or find_geometry_column(gdf) is None:
        return np.nan
    bounds, area_count = np.nan_to_num(gdf.geometry.array.bounds), len(gdf)

    def compute_lengths(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the square root of the distance between bounding boxes, which damps remote islands."""
        gaps = np.maximum(bounds[left, :2] - bounds[right, 2:], bounds[right, :2] - bounds[left, 2:]).clip(0)
        return np.sqrt(np.hypot(*gaps.T))

    if (mean_length := compute_lengths(sources, targets).mean()) == 0:
        return 0.0
    if area_count <= _MAX_AREAS_FOR_ALL_PAIRS:
        baseline_pairs = np.array(np.triu_indices(area_count, 1))
    else:
        baseline_pairs = np.random.default_rng(0).integers(area_count, size=(2, _BASELINE_SAMPLE_SIZE))
    baseline = np.sort(compute_lengths(*baseline_pairs))
    edge_keys = np.minimum(sources, targets) * np.int64(area_count) + np.maximum(sources, targets)
    density = len(np.unique(edge_keys)) / (area_count * (area_count - 1) / 2)
    min_length = baseline[: max(1, round(density * len(baseline)))].mean()
    length_range = baseline.mean() - min_length
    if length_range > _MIN_RELATIVE_DISTANCE_RANGE * baseline.mean():
        return float((mean_length - min_length) / length_range)
    return np.nan


def _convert_graph(gdf: pd.DataFrame, ids: IdIndex, graph: Any) -> Edges:
    """Return the edges of a `graph` in any accepted form other than the name of a contiguity rule."""
    if isinstance(graph, pd.DataFrame):
        return _convert_edge_table(ids, graph)
    if isinstance(graph, str | os.PathLike) or hasattr(graph, "read"):
        return _read_graph_file(gdf, ids, graph)
    if sparse.issparse(graph) or isinstance(graph, np.ndarray):
        return _convert_matrix(graph, len(ids))
    if isinstance(graph, Mapping):
        return _convert_adjacency_list(gdf, ids, graph)
    if hasattr(graph, "sparse") and (hasattr(graph, "unique_ids") or hasattr(graph, "id_order")):
        return _convert_libpysal_graph(gdf, ids, graph)
    raise DataError(_ACCEPTED_FORMS, f" Its type is {type(graph).__name__}.", code="invalid_argument")


def _convert_matrix(matrix: Any, area_count: int) -> Edges:
    """Return the edges of a dense or sparse matrix in the map's row order."""
    if matrix.shape != (area_count, area_count):
        raise DataError(
            f"The graph's matrix has shape {matrix.shape}, but the map has {area_count:,} areas. "
            "It needs a row and a column for each area, in the map's order.",
            code="graph_map_mismatch",
        )
    _validate_edge_count(matrix.nnz if sparse.issparse(matrix) else int(np.count_nonzero(matrix)))
    return matrix.nonzero()


def _convert_libpysal_graph(gdf: pd.DataFrame, ids: IdIndex, graph: Any) -> Edges:
    """Return the edges of a libpysal `Graph` or `W`.

    By default a `Graph` is labelled by the index of the map that it was built from, and a `W` by row number.
    """
    is_graph_class = hasattr(graph, "unique_ids")
    nodes = pd.Index(graph.unique_ids if is_graph_class else graph.id_order).to_numpy()
    sources, targets = graph.sparse.nonzero()
    if nodes.dtype.kind != "i" or not np.array_equal(np.sort(nodes), range(len(ids))):
        node_indices = _locate_nodes(gdf, ids, nodes, allow_serial_numbers=False)
        return node_indices[sources], node_indices[targets]
    # Labels from 0 may be ids, index labels or row numbers, which differ once the map has been sorted.
    indices_by_id, indices_by_label = ids.find_indices(nodes), IdIndex(gdf.index).find_indices(nodes)
    complete_matches = [indices for indices in (indices_by_id, indices_by_label) if (indices >= 0).all()]
    candidates = [(indices[sources], indices[targets]) for indices in (*complete_matches, nodes)]
    if find_geometry_column(gdf) is not None:
        randomness = np.nan_to_num([_compute_edge_randomness(gdf, *edges) for edges in candidates], nan=1)
        if randomness.min() < _MAX_EDGE_RANDOMNESS:
            return candidates[randomness.argmin()]
    if complete_matches and (
        is_graph_class or (indices_by_id >= 0).all() or np.array_equal(complete_matches[0], nodes)
    ):
        return candidates[0]
    raise DataError(
        "The graph's nodes are numbered from 0, but the map's rows are not, or not in that order, so they "
        "cannot be matched. Build the graph from this map with its ids as labels, or pass pairs of ids.",
        code="graph_numbering_mismatch",
    )


def _convert_edge_table(ids: IdIndex, table: pd.DataFrame) -> Edges:
    """Return the edges of a table of id pairs. In an optional third column `weight`, 0 removes the edge."""
    _validate_edge_count(len(table))
    columns = [column.array for _, column in table.items()]
    has_weights = (
        len(columns) == 3 and normalize_text(table.columns[2]) == "weight" and is_numeric(columns[2])
    )
    if len(columns) != 2 and not has_weights:
        raise DataError(
            f"A table of neighbours must have two columns of ids, but has {format_values(table.columns)}.",
            code="invalid_graph",
        )
    labels = [np.asarray(column, dtype=object) for column in columns[:2]]
    sources, targets = map(ids.find_name_indices, labels)
    if min(sources.min(initial=0), targets.min(initial=0)) < 0:
        _validate_edge_ids(ids, np.concatenate(labels), np.concatenate([sources, targets]))
    if has_weights:
        sources = np.where(to_float_array(columns[2]) != 0, sources, -1)
    return sources, targets


def _validate_edge_ids(ids: IdIndex, labels: np.ndarray, indices: np.ndarray) -> None:
    """Raise or warn if some `labels` are not on the map while some of the map's areas are in no edge.

    `indices` are the map indices of `labels`. Unknown labels alone are valid, because an edge table may
    cover a larger region than the map.
    """
    is_present = ~pd.isna(labels)
    unknown_labels = labels[(indices < 0) & is_present]
    is_isolated = np.bincount(indices[indices >= 0], minlength=len(ids)) == 0
    if len(unknown_labels) == 0 or not is_isolated.any():
        return
    mismatch = (
        f"The graph has ids that the map lacks ({format_values(unknown_labels)}), and {is_isolated.sum():,} "
        f"of the map's areas are in none of its pairs ({format_values(ids.labels[is_isolated])})."
    )
    if _is_off_by_one(ids.labels, pd.unique(labels[is_present])):
        raise DataError(
            f"{mismatch} One is numbered from 0 and the other from 1: renumber either.",
            code="graph_numbering_mismatch",
        )
    if is_isolated.mean() >= 1 / 2:
        raise DataError(
            f"{mismatch} Use the same ids in both, and specify the map's id column with ",
            [Option("area"), "."],
            code="graph_map_mismatch",
        )
    warn(
        f"{mismatch} They are fitted as islands; if they have neighbours, correct the ids.",
        code="graph_map_mismatch",
    )


def _is_off_by_one(map_labels: np.ndarray, graph_labels: np.ndarray) -> bool:
    """Return True if one set of labels starts at 0 and the other at 1, and a shift makes them match."""
    map_numbers, graph_numbers = _parse_integer_labels(map_labels), _parse_integer_labels(graph_labels)
    if map_numbers is None or graph_numbers is None or {map_numbers.min(), graph_numbers.min()} != {0, 1}:
        return False
    return bool(np.isin(graph_numbers - graph_numbers.min() + map_numbers.min(), map_numbers).all())


def _parse_integer_labels(labels: np.ndarray) -> np.ndarray | None:
    """Return `labels` as integers, or None unless all are non-negative integers."""
    keys = [normalize_id(label) for label in labels]
    if keys and all(key.isdecimal() and len(key) <= _MAX_INTEGER_ID_DIGITS for key in keys):
        return np.array([int(key) for key in keys])
    return None


def _parse_serial_numbers(labels: np.ndarray) -> np.ndarray | None:
    """Return `labels` counted from 0 if they are a permutation of 0 to n - 1 or of 1 to n, or else None."""
    numbers = _parse_integer_labels(labels)
    if numbers is None or numbers.min() > 1:
        return None
    numbers = numbers - numbers.min()
    return numbers if np.array_equal(np.sort(numbers), np.arange(len(numbers))) else None


def _locate_nodes(
    gdf: pd.DataFrame, ids: IdIndex, nodes: np.ndarray, allow_serial_numbers: bool
) -> np.ndarray:
    """Return the map index of each of a graph's `nodes`, or -1 for a node that is not on the map.

    Nodes are matched as ids, then as serial numbers if those are allowed, then as labels of `gdf.index`.
    """
    indices = ids.find_indices(nodes)
    node_counts = np.bincount(indices[indices >= 0], minlength=len(ids))
    serial_numbers = _parse_serial_numbers(nodes) if allow_serial_numbers else None
    if (node_counts == 1).all() and (
        serial_numbers is None or len(nodes) == len(ids) or _parse_serial_numbers(ids.labels) is None
    ):
        return indices
    if len(nodes) == len(ids):
        if serial_numbers is not None:
            map_numbers = _parse_serial_numbers(ids.labels)
            return serial_numbers if map_numbers is None else np.argsort(map_numbers)[serial_numbers]
        # libpysal labels a graph by the index of the frame that it was built from.
        if gdf.index.is_unique and ((indices := IdIndex(gdf.index).find_indices(nodes)) >= 0).all():
            return indices
    missing_ids = ids.labels[node_counts == 0]
    raise DataError(
        f"The graph's {len(nodes):,} nodes ({format_values(nodes, 3)}) do not match the map's "
        f"{len(ids):,} areas. ",
        f"The graph lacks {format_values(missing_ids)}. " if len(missing_ids) else "",
        "Build the graph from this map, or specify the map's column of the graph's ids with ",
        [Option("area"), "."],
        code="graph_map_mismatch",
    )


def _convert_adjacency_list(
    gdf: pd.DataFrame, ids: IdIndex, adjacency_list: Mapping, allow_serial_numbers: bool = False
) -> Edges:
    """Return the edges of a mapping from each node to its neighbours."""
    neighbour_lists = adjacency_list.values()
    if any(isinstance(value, str) or not isinstance(value, Iterable) for value in neighbour_lists):
        raise DataError(
            "A mapping of neighbours must have a list of ids for each area.", code="invalid_graph"
        )
    nodes = IdIndex(list(adjacency_list))
    target_labels = [*neighbours for neighbours in neighbour_lists]
    targets = nodes.find_indices(target_labels)
    if (targets < 0).any():
        unknown_labels = np.array(target_labels, dtype=object)[targets < 0]
        raise DataError(
            f"The graph lists neighbours that are not among its nodes: {format_values(unknown_labels)}.",
            code="invalid_graph",
        )
    node_indices = _locate_nodes(gdf, ids, nodes.labels, allow_serial_numbers)
    return np.repeat(node_indices, list(map(len, neighbour_lists))), node_indices[targets]


def _read_graph_file(gdf: pd.DataFrame, ids: IdIndex, file: File) -> Edges:
    """Return the edges of a CSV file of id pairs, an R-INLA graph file or a GAL file."""
    if isinstance(file, str | os.PathLike) and not os.path.isfile(os.path.expanduser(file)):
        quoted_path = str(file)[-_MAX_QUOTED_PATH_LENGTH:]
        raise DataError(f"There is no file {quoted_path!r}. ", _ACCEPTED_FORMS, code="invalid_argument")
    name, content = get_file_name(file, "The graph"), unpack_file(file)
    remedy = "A graph must list near neighbours only."
    validate_size(len(content.data), _MAX_FILE_BYTES, f"bytes in {name}", remedy)
    text = content.decode_text()
    is_csv = ".csv" in name.lower() or re.match(r"[^\n#]*[,;]", text)
    try:
        if is_csv:
            stream = io.StringIO(text, newline=None)
            table = pd.read_csv(stream, dtype=str, header=None, sep=None, engine="python")
        else:
            adjacency_list = _parse_adjacency_list(text)
    except Exception as error:
        raise DataError(
            f"{name} cannot be read as a graph: {error}. ", _ACCEPTED_FORMS, code="unreadable_file"
        ) from error
    if not is_csv:
        return _convert_adjacency_list(gdf, ids, adjacency_list, allow_serial_numbers=True)
    has_header = (ids.find_indices(table.iloc[0]) < 0).all()
    return _convert_edge_table(ids, table.iloc[1:] if has_header else table)


def _parse_adjacency_list(text: str) -> dict[str, list[str]]:
    """Return each node's neighbours from `text` in R-INLA's format or in GAL.

    Both formats have the number of nodes, and then each node's id, neighbour count and neighbours.
    """
    lines = [tokens for line in text.splitlines() if (tokens := line.partition("#")[0].split())]
    if not lines:
        raise ValueError("it is empty")
    if lines[0][0] == "0" and len(lines[0]) > 1:  # GeoDa's header: 0, node count, layer, id column
        lines[0] = lines[0][1:2]
    node_count, *tokens = (*line for line in lines)
    if not node_count.isdecimal():
        raise ValueError("it does not start with the number of areas")
    adjacency_list, start = {}, 0
    while start + 1 < len(tokens) and tokens[start + 1].isdecimal():
        end = start + 2 + int(tokens[start + 1])
        adjacency_list[tokens[start]] = tokens[start + 2 : end]
        start = end
    if start != len(tokens) or len(adjacency_list) != int(node_count):
        raise ValueError(f"it must list {node_count} areas, each with its number of neighbours and their ids")
    return adjacency_list
