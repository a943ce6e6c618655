"""Areas: ids, names, county codes, the bundled maps, and adjacency."""
