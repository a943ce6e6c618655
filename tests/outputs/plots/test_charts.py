"""The values and labels of plots other than maps."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from scipy import stats
from scipy.integrate import cumulative_trapezoid

import cenpois_spatial as cp
from cenpois_spatial.outputs.plots.charts import plot_densities
from tests.support.assertions import raises_code


def get_y_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_trend_is_plotted_at_unevenly_spaced_times(temporal_fit):
    points = temporal_fit.plot_trend().lines[0].get_xydata()
    np.testing.assert_allclose(points, temporal_fit.trend["mean"].reset_index())


def test_coefficients_are_labelled_as_contrasts_in_age_order(stratified_fit):
    ax = stratified_fit.plot_coefficients()
    assert get_y_labels(ax)[:2] == ["age: < 1 year vs 1-4 years", "age: 5-14 years vs 1-4 years"]
    assert ax.lines[1].get_xdata()[1] == stratified_fit.rate_ratios.loc["age[T.5-14 years]", "median"]


def test_interaction_label_names_both_factors(stratified_table):
    fit = cp.fit_regression(stratified_table, "deaths ~ age + C(sex) * poverty", population="population")
    assert get_y_labels(fit.plot_coefficients())[-1] == "sex: Male × poverty"


def test_plotted_densities_match_prior_and_posterior(covariate_fit):
    values, prior = covariate_fit.plot_priors().axes[0].lines[0].get_data()
    np.testing.assert_allclose(prior, np.log(100) * 0.01**values, rtol=1e-4)
    cdf = cumulative_trapezoid(covariate_fit.hyper_densities["sigma"]["posterior"], values, initial=0)
    quantiles = covariate_fit.hyper.loc["sigma", ["lower", "median", "upper"]].to_numpy(float)
    assert np.interp(quantiles, values, cdf) == pytest.approx([0.025, 0.5, 0.975], abs=0.015)


def test_density_grid_fits_page_and_y_limit_ignores_pole():
    x = np.linspace(1e-4, 1 - 1e-4, 300)
    table = pd.DataFrame(
        {"value": x, "prior": stats.beta(0.3, 1).pdf(x), "posterior": stats.beta(3, 5).pdf(x)}
    )
    figure = plot_densities({f"Spread {i}": table for i in range(24)} | {"r": table.assign(value=2 * x - 1)})
    assert tuple(figure.get_size_inches()) <= (7.2, 11)
    assert figure.axes[0].get_ylim()[1] < 10
    assert figure.axes[-1].get_xlim() == (-1, 1)


def test_no_plot_parses_labels_as_mathtext(markup_fit):
    legend_labels = [text.get_text() for text in markup_fit.plot_trend("category").get_legend().get_texts()]
    assert legend_labels[0].startswith("=</script>")
    assert legend_labels[1] == "_b"
    markup_fit.plot_coefficients()
    markup_fit.plot_raw()
    markup_fit.plot("change")
    markup_fit.plot_residuals()
    for figure_number in plt.get_fignums():
        plt.figure(figure_number).draw_without_rendering()


def test_forecast_extends_trend_as_dotted_line_with_band(temporal_fit):
    ax, forecast = temporal_fit.plot_trend(forecast=2), temporal_fit.forecast(2, [])
    dotted_line, solid_line = ax.lines
    np.testing.assert_allclose(dotted_line.get_xydata()[-2:], forecast["mean"].reset_index())
    assert np.isnan(solid_line.get_ydata()[-2:]).all()
    assert ax.collections[0].get_paths()[0].get_extents().y1 == pytest.approx(forecast["upper"].max())


def test_effect_is_plotted_as_curve_map_or_forest(binomial_fit):
    ax, effects = binomial_fit.plot_effect("poverty", title="Poverty"), binomial_fit.effects
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.exp(effects["poverty"]["median"]).reset_index())
    assert (ax.get_title(), ax.get_xlabel()) == ("Poverty", "Poverty")
    choropleth = binomial_fit.plot_effect("lead").collections[0]
    np.testing.assert_allclose(choropleth.get_array(), np.exp(effects["lead"]["median"]))
    assert "odds ratio" in choropleth.colorbar.ax.get_xlabel()
    assert get_y_labels(binomial_fit.plot_effect("iid(clinic)"))[0] == "c"


def test_unknown_effect_error_lists_available_effects(binomial_fit):
    with raises_code("unknown_effect", "income", "iid(clinic)"):
        binomial_fit.plot_effect("income")


def test_effect_curve_rejects_map_options(binomial_fit):
    with raises_code("conflicting_arguments", "poverty", "limits="):
        binomial_fit.plot_effect("poverty", limits=(0.5, 2))


def test_coefficient_plot_omits_spline_bases(binomial_fit):
    ax = binomial_fit.plot_coefficients()
    assert get_y_labels(ax) == ["lead"]
    assert ax.get_xlabel().startswith("Odds ratio")
