"""The values, colour scales and legends of static maps."""

from itertools import pairwise

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from matplotlib import pyplot as plt

import cenpois_spatial as cp
from cenpois_spatial.outputs.plots import scales
from tests.support.assertions import raises_code

RED, BLUE = 0, 2  # Indices of colour channels.


def read_pixel(ax, x, y):
    """Render the figure, and return the RGB colour at the data coordinates (`x`, `y`) of `ax`."""
    ax.figure.canvas.draw()
    column, row = ax.transData.transform((x, y)).astype(int)
    return np.asarray(ax.figure.canvas.buffer_rgba())[-row, column, :3].astype(int)


def get_map_values(ax):
    return ax.collections[0].get_array().filled(np.nan)


def get_norm(ax):
    return ax.collections[0].norm


def get_colorbar_label(ax):
    return " ".join(ax.figure.axes[-1].get_xlabel().split())


def get_panel_titles(ax):
    return [panel.get_title() for panel in ax.figure.axes if panel.get_title()]


def test_ratio_scale_is_symmetric_about_one(grid_areas):
    ax = cp.plot_panels(grid_areas.assign(rr=[0.5, 1, 2, 1, 1, 1, 1, 1, 1]), {"": "rr"}).axes[0]
    np.testing.assert_allclose(get_norm(ax)([0.5, 1, 2]), [0, 0.5, 1], atol=1e-12)
    low, neutral, high = (read_pixel(ax, *point) for point in [(0.5, 0.5), (0.5, 1.5), (2.5, 0.5)])
    assert low[BLUE] > low[RED] + 50
    assert high[RED] > high[BLUE] + 50
    assert neutral.min() > 240


@pytest.mark.parametrize(
    "build_scale", [scales.build_ratio_scale, scales.build_sequential_scale, scales.build_difference_scale]
)
def test_outliers_do_not_change_scale_limits(build_scale):
    inliers = np.linspace(0.8, 1.25, 60)
    assert build_scale(np.append(inliers, [12, 15, 40]), None).high == build_scale(inliers, None).high >= 1.25


def test_only_areas_without_data_are_hatched_as_one_path(covariate_fit):
    (hatching,) = (layer for layer in covariate_fit.plot("hidden").collections if layer.get_hatch())
    (path,) = hatching.get_paths()
    assert len(path.to_polygons()) == 2


def test_hatching_is_white_on_dark_colors(grid_areas):
    areas = grid_areas.assign(rr=[3, *[1] * 8], n_exact=[0, 0, *[1] * 7], n_hidden=0)
    layers = cp.plot_panels(areas, {"": "rr"}).axes[0].collections[1:3]
    gray_by_x = {layer.get_paths()[0].get_extents().x0: layer.get_edgecolor()[0, RED] for layer in layers}
    assert gray_by_x == {0: 1, 1: 0.2}


def test_groups_share_scale_unless_rates_are_far_apart(stratified_fit):
    def count_scales(table):
        return len({get_norm(ax).vmax for ax in stratified_fit.plot(table).figure.axes[:2]})

    assert count_scales(stratified_fit.rates(["fips", "sex"])) == 1
    assert count_scales(stratified_fit.rates(["fips", "age"]).loc[:, ["25-34 years", "85+ years"], :]) == 2


def test_holes_are_unfilled_and_missing_geometry_preserves_alignment():
    ring = shapely.Polygon(shapely.box(0, 0, 3, 3).exterior, [shapely.box(1, 1, 2, 2).exterior])
    collection = shapely.GeometryCollection([shapely.MultiPolygon([ring]), shapely.Point(9, 9)])
    shapes = [None, shapely.box(1, 1, 2, 2), shapely.Polygon(), collection, None]
    ax = cp.plot_panels(gpd.GeoDataFrame({"rr": [1, 0.5, 1, 2, 1]}, geometry=shapes), {"": "rr"}).axes[0]
    assert read_pixel(ax, 1.5, 1.5).argmax() == BLUE
    assert read_pixel(ax, 0.5, 0.5).argmax() == RED


@pytest.mark.parametrize(
    ("map_name", "column", "expected_label"),
    [
        ("rr", "rr", "region over all times"),
        ("RR_upper", "rr_upper", "upper 95% limit"),
        ("period_rr", "period_rr", "at the same time"),
        ("rate", "rate", "per 100,000 per year"),
        ("exceedance", "p_exceed", "Probability"),
    ],
)
def test_named_map_shows_its_column_on_one_scale_for_all_times(
    temporal_fit, map_name, column, expected_label
):
    _, ax = plt.subplots()
    assert temporal_fit.plot(map_name, ax, time="2016") is ax
    np.testing.assert_allclose(get_map_values(ax), temporal_fit.areas.query("year == 2016")[column])
    assert expected_label in get_colorbar_label(ax)
    assert get_norm(ax).vmax == get_norm(temporal_fit.plot(map_name, time=2019)).vmax


def test_each_time_has_one_panel_in_time_order(temporal_fit, markup_fit, markup):
    assert get_panel_titles(temporal_fit.plot()) == ["2015", "2016", "2018", "2019"]
    figure = markup_fit.plot(label=markup).figure
    figure.draw_without_rendering()
    assert [title[-1] for title in get_panel_titles(figure.axes[0])] == ["1", "2"]
    assert " ".join(figure.get_suptitle().split()) == markup


def test_raw_map_is_nan_where_count_is_censored(temporal_fit, yearly_table):
    raw_risks, modelled_risks = map(get_map_values, temporal_fit.plot_raw().axes[:2])
    rows = yearly_table.query("year == 2019")
    expected = (1e5 * rows["deaths"] / rows["population"] / temporal_fit.rates()["mean"].item()).to_numpy()
    np.testing.assert_array_equal(np.isnan(raw_risks), np.isnan(expected))
    np.testing.assert_allclose(raw_risks[expected > 0], expected[expected > 0])
    np.testing.assert_allclose(modelled_risks, temporal_fit.areas.query("year == 2019")["rr"])


def test_adjusted_map_uses_requested_or_recorded_standard(stratified_fit):
    expected = stratified_fit.rates("fips", "age", "who")["mean"]
    np.testing.assert_allclose(
        get_map_values(stratified_fit.plot("rate", age="age", standard="who")), expected
    )
    fit_with_standard = stratified_fit.with_notes(adjustment={"age": "age", "standard": "who"})
    np.testing.assert_allclose(get_map_values(fit_with_standard.plot("adjusted")), expected)


def test_change_map_compares_requested_times(temporal_fit):
    ax = temporal_fit.plot("rise", time=(2016, 2018))
    np.testing.assert_allclose(get_map_values(ax), temporal_fit.change(2016, 2018)["p_rose"])
    assert ax.get_title() == "Change from 2016 to 2018"


def test_result_table_determines_scale_and_legend(stratified_fit, temporal_fit):
    fit = stratified_fit
    ratios = fit.compare_rates(["fips", "sex"], "Female", age="age")
    ax = fit.plot(ratios)
    assert get_panel_titles(ax) == ["Male"]
    np.testing.assert_allclose(get_map_values(ax), ratios.xs("Male", level="sex")["median"])
    assert 1 < get_norm(ax).vmin < get_map_values(ax).min()
    assert get_colorbar_label(ax).endswith("ratio, against Female")
    assert get_norm(fit.plot(fit.compare_rates("fips")))(1) == pytest.approx(0.5)
    assert get_norm(fit.plot(fit.compare_rates("fips", measure="difference")))(0) == 0.5
    annual_change = temporal_fit.annual_change("fips")
    assert get_colorbar_label(temporal_fit.plot(annual_change)) == annual_change.attrs["label"]
    life_expectancy = fit.life_expectancy("fips")
    ax = fit.plot(life_expectancy.iloc[:2:-1])
    np.testing.assert_allclose(get_map_values(ax), [np.nan] * 3 + list(life_expectancy["mean"][3:]))
    assert 60 < get_norm(ax).vmin < get_norm(ax).vmax < 95
    assert "Probability" in get_colorbar_label(fit.plot(ratios["p_higher"]))


def test_difference_of_rates_is_not_labelled_as_rate(stratified_fit):
    rates = stratified_fit.rates("fips")
    ax = stratified_fit.plot(rates - rates["mean"].median())
    assert "Rate" not in get_colorbar_label(ax)
    assert get_norm(ax)(0) == pytest.approx(0.5)


def test_panels_of_rates_use_rate_scale(stratified_fit):
    areas, adjusted = stratified_fit.areas, stratified_fit.rates("fips", age="age")
    crude_ax, adjusted_ax = cp.plot_panels(areas, {"Crude": "rate", "Adjusted": adjusted[::-1]}).axes[:2]
    np.testing.assert_allclose(get_map_values(adjusted_ax), adjusted["mean"])
    assert get_colorbar_label(crude_ax).startswith("Rate per 100,000")
    assert get_norm(crude_ax).vmax > adjusted["mean"].median()
    array_ax = cp.plot_panels(areas, {"Array": adjusted["mean"].to_numpy()}).axes[0]
    assert get_norm(array_ax).vmax > adjusted["mean"].median()


def test_panels_align_by_index_and_draw_zero_at_low_end(grid_areas):
    panels = {"Raw": pd.Series([0, 2.0], index=[8, 0]), "Smoothed": "rr"}
    raw_ax, smoothed_ax = cp.plot_panels(grid_areas.assign(rr=1.2), panels).axes[:2]
    assert get_norm(raw_ax).vmax == get_norm(smoothed_ax).vmax
    assert read_pixel(raw_ax, 2.5, 2.5).argmax() == BLUE
    assert read_pixel(raw_ax, 0.5, 0.5).argmax() == RED
    assert np.ptp(read_pixel(raw_ax, 1.5, 1.5)) == 0


def test_panel_text_is_not_parsed_as_mathtext(grid_areas):
    text = r"$\nonsense{$ <b>"
    areas = grid_areas.assign(rr=1.1, raw=np.nan)
    figure = cp.plot_panels(areas, {text: "rr", "b": "raw"}, title=text, label=text, no_value=text)
    figure.draw_without_rendering()
    assert figure.get_suptitle() == figure.axes[0].get_title() == text


@pytest.mark.parametrize(
    ("plot_fit", "code", "quoted_value"),
    [
        (lambda fit: fit.plot("risk"), "unknown_map", "'rr'"),
        (lambda fit: fit.plot("period_rr"), "missing_column", "time="),
        (lambda fit: fit.plot(time=2000), "no_time", "time=2000"),
        (lambda fit: fit.plot(cause="flu"), "conflicting_arguments", "cause='flu'"),
        (lambda fit: fit.plot(limits=(0, 2)), "invalid_argument", "limits=(0, 2)"),
        (lambda fit: fit.plot(fit.rates("sex")), "not_indexed_by_area", "by='fips'"),
        (lambda fit: fit.plot(fit.rates(["fips", "sex"]), plt.subplot()), "conflicting_arguments", "ax="),
        (lambda fit: cp.plot_panels(fit.areas, {"a": "rr", "b": "rate"}), "incompatible_scales", "Rate"),
        (lambda fit: cp.plot_panels(pd.DataFrame(fit.areas), {"a": "rr"}), "no_geometry", "GeoDataFrame"),
    ],
)
def test_invalid_map_request_raises_data_error(stratified_fit, plot_fit, code, quoted_value):
    with raises_code(code, quoted_value):
        plot_fit(stratified_fit)


def test_multi_cause_fit_has_one_panel_per_cause(multi_cause_fit):
    fit = multi_cause_fit
    assert get_panel_titles(fit.plot()) == ["flu, 2019", "stroke, 2019"]
    expected = fit.areas.query("cause == 'stroke' and year == 2016")["rate"]
    np.testing.assert_allclose(get_map_values(fit.plot("rate", cause="stroke", time=2016)), expected)
    assert get_panel_titles(fit.plot(fit.forecast(2), cause="flu")) == ["flu, 2020", "flu, 2021"]


def test_binomial_rate_is_labelled_as_percentage(binomial_fit):
    assert get_colorbar_label(binomial_fit.plot("rate")) == "Percentage"


def test_tick_labels_of_narrow_colorbars_do_not_overlap(stratified_fit):
    figure = stratified_fit.plot(stratified_fit.rates(["fips", "age"])).figure
    figure.draw_without_rendering()
    colorbar_axes = [ax for ax in figure.axes if ax.get_xlabel()]
    assert len(colorbar_axes) == 11
    for ax in colorbar_axes:
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert len(boxes) >= 2
        assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
