"""The names of result files. This module imports nothing, so a directory can be validated quickly."""

TABLE_FILES = (
    "areas.csv",
    "coefficients.csv",
    "rates.csv",
    "effects.csv",
    "hyperparameters.csv",
    "annual_change.csv",
    "disparities.csv",
    "life_expectancy.csv",
    "forecast.csv",
)
RESULT_FILES = (*TABLE_FILES, "areas.gpkg", "map.png", "report.html", "fit.cenpois")
INDEX_FILE = "groups.csv"
"""The list of an atlas's groups."""
MANIFEST_FILE = ".inputs.sha256"
"""The digest of an atlas's inputs and options, then the names of the directory's files, one on each line."""
REPLACED_FILES = (*RESULT_FILES, INDEX_FILE, MANIFEST_FILE)
"""Every file that an earlier run may have written, and that would be stale beside new results."""
