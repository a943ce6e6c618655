"""Build the `Plan` and the `Problem` that `fit_file` would fit, without fitting them."""

from cenpois_spatial.dataset.prepare import prepare_spatial
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.pipeline.plan import make_plan


def build_plan(file, **options):
    """Return the `Plan` of `fit_file(file, **options)`."""
    return make_plan(FileOptions.from_arguments(file, **options))


def prepare_plan(plan):
    """Return the `Problem` of a `plan` that has a map."""
    return prepare_spatial(plan.gdf, plan.data, plan.spec)


def prepare_file(file, **options):
    """Return the `Problem` that `fit_file(file, **options)` would fit."""
    return prepare_plan(build_plan(file, **options))
