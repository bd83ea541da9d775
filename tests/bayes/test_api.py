import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import yaml
from scipy.special import logit

from tests.bayes.fits import compute_reference_log_likelihood, create_synthetic_fit, list_codes
from tests.bayes.shop import SHOP_COLUMNS, make_shop_table, make_study
from toolkit import bayes
from toolkit.bayes import config
from toolkit.bayes.fitting import resolve_model
from toolkit.common.diagnostics import DiagnosticWarning
from toolkit.common.errors import UserError

WIDE_PRIORS = {"slope_sd": 30, "intercept_sd": 30}
TABLE = make_shop_table(500)
PANEL = TABLE.assign(customer=np.arange(500) % 25, week=np.arange(500) // 25)


@pytest.fixture(scope="module")
def fit():
    return bayes.fit(TABLE, **SHOP_COLUMNS)


@pytest.fixture(scope="module")
def arviz():
    import matplotlib

    matplotlib.use("agg")
    return pytest.importorskip("arviz")


def assert_matches_statsmodels(fit, outcome, values, design):
    peer = sm.Logit(values, design.assign(intercept=1.0).astype(float)).fit(disp=False)
    summary = fit.summary[fit.summary["outcome"] == outcome].set_index("feature")
    summary = summary.loc[peer.params.index]
    distance, ratio = (summary["mean"] - peer.params).abs() / peer.bse, summary["sd"] / peer.bse
    print(f"{outcome}: within {distance.max():.3f} se, sds {ratio.min():.3f}-{ratio.max():.3f}")
    assert distance.max() < 0.15
    assert ratio.between(0.94, 1.06).all()


def test_real_table_matches_statsmodels():
    """The RAND Health Insurance Experiment: any visit to a doctor, and then several."""
    table = sm.datasets.randhie.load_pandas().data[::5]
    table = table.assign(visit=table["mdvis"] > 0, often=table["mdvis"] > 3)
    features, visitors = ["lncoins", "idp", "disea"], table[table["visit"]]
    fit = bayes.fit(table, items=["often"], features=features, **WIDE_PRIORS)
    assert_matches_statsmodels(fit, "visit", table["visit"], table[features])
    assert_matches_statsmodels(fit, "often", visitors["often"], visitors[features])


def test_loo_matches_arviz_and_has_a_point_for_every_row(fit, arviz):
    tree = fit.to_datatree(log_likelihood=True)
    expected = compute_reference_log_likelihood(fit, TABLE).reshape(4, 1000, 500)
    np.testing.assert_allclose(tree["log_likelihood"]["y"], expected, atol=1e-4)
    peer, result = arviz.loo(tree, pointwise=True), bayes.compute_loo(fit, draws=4000)
    print(f"elpd {result.metrics['elpd']:.4f} against {peer.elpd:.4f}")
    assert result.metrics["elpd"] == pytest.approx(peer.elpd, abs=0.01)
    np.testing.assert_allclose(result.loss.values, -peer.elpd_i, atol=1e-3)
    assert np.isfinite(result.loss.pareto_k).all()


@pytest.mark.filterwarnings("ignore:At least one parameter has an ESS")
def test_arviz_draws_its_plots(fit, arviz):
    from matplotlib import pyplot

    tree = fit.to_datatree(posterior_predictive=True, draws=50)
    predictive = tree["posterior_predictive"]
    assert predictive["y1"].shape == (4, 50, 500, 2)
    assert (predictive["y1"] <= predictive["y0"]).all()
    np.testing.assert_equal(tree["observed_data"]["y1"].sel(item="tea").to_numpy(), TABLE["tea"])
    for plot, names in [
        (arviz.plot_trace, ["Y0_intercept"]),
        (arviz.plot_forest, ["Y1_given_Y0_covariate"]),
        (arviz.plot_ppc_pava, ["y0"]),
    ]:
        assert plot(tree, var_names=names).viz["figure"].item().axes
    assert arviz.plot_energy(tree).viz["figure"].item().axes
    pyplot.close("all")


def test_oversized_datatree_is_rejected_before_it_is_built(fit):
    with pytest.raises(UserError, match="GB"):
        fit.to_datatree(pd.concat([TABLE] * 200), log_likelihood=True)


def test_results_have_figures_and_escape_names_in_notebooks():
    table = TABLE.rename(columns={"age": "<b>x</b>"})
    fit = create_synthetic_fit(make_study(table, features=["<b>x</b>"]))
    assert list(fit.figures()) == ["estimates", "chains", "predictive_check", "calibration"]
    for result in (fit, bayes.what_if(fit, table, "<b>x</b>", add=1)):
        assert "&lt;b&gt;x" in result._repr_html_()
        assert "<b>x" not in result._repr_html_()
        assert "<b>x</b>" in repr(result)


def test_units_change_the_estimates_but_no_prediction(fit):
    table = TABLE.assign(age=TABLE["age"] * 12 + 1e6, price_tea=TABLE["price_tea"] * 100)
    rescaled = bayes.fit(table, **SHOP_COLUMNS)
    predictions = bayes.predict(fit, TABLE), bayes.predict(rescaled, table)
    pd.testing.assert_frame_equal(*predictions, atol=1e-4)
    assert fit.summary["mean"][0] == pytest.approx(12 * rescaled.summary["mean"][0], rel=1e-3)


@pytest.mark.parametrize("formula", [None, "age * region"])
def test_summary_names_the_reference_level(formula):
    study = make_study(TABLE, reference_levels={"region": "west"}, formula=formula)
    summary = create_synthetic_fit(study).summary
    has_level = summary["feature"].str.contains("region")
    assert set(summary["reference_level"][has_level]) == {"region=west"}
    assert summary["reference_level"][~has_level].isna().all()


def test_priors_apply_to_the_named_coefficients_in_the_users_units(fit):
    priors = [
        {"feature": "age", "outcome": "came", "mean": -0.2, "sd": 1e-5},
        {"feature": "price", "mean": 3, "sd": 1e-3},
    ]
    summary = bayes.fit(TABLE, **SHOP_COLUMNS, priors=priors).summary
    estimates = summary.set_index(["feature", "outcome"])[["mean", "sd"]].sort_index()
    np.testing.assert_allclose(estimates.loc["age", "came"], [-0.2, 1e-5], rtol=0.1)
    np.testing.assert_allclose(estimates.loc["price"], [[3, 1e-3]] * 2, rtol=0.1)
    assert estimates.loc[("age", "tea"), "sd"] > 0.005


@pytest.mark.parametrize(
    ("table", "settings", "expected"),
    [
        (TABLE, {}, (0, False, 0, False)),
        (PANEL, {}, (25, True, 20, False)),
        (PANEL, {"pool_groups": False, "basket_factor": True}, (0, False, 20, True)),
        (PANEL, {"taste_effects": False, "period_effects": False}, (25, False, 0, False)),
    ],
)
def test_structure_follows_the_data_and_the_settings(table, settings, expected):
    study = make_study(table)
    _, spec = resolve_model(study, study.data, config.ModelSettings(**settings))
    assert (spec.num_groups, spec.taste_effects, spec.num_periods, spec.basket_factor) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slope_sd": -1}, "slope_sd=-1"),
        ({"holdout": -0.5}, "holdout=-0.5"),
        ({"features": "age"}, "`features` takes a list"),
        ({"slope_ds": 1}, "Did you mean slope_sd"),
        ({"draws": 2.5}, "draws=2.5"),
        ({"sampler": "gibbs"}, "sampler='gibbs'"),
        ({"seed": -1}, "seed=-1"),
        ({"taste_effects": True}, "`taste_effects=True` needs"),
        ({"period_effects": True}, "`period_effects=True` needs"),
        ({"amount_family": "count"}, "needs amounts"),
        ({"amount_family": "cont"}, "Did you mean count"),
        ({"priors": [{"feature": "agee", "sd": 1}]}, "Did you mean age"),
        ({"priors": [{"feature": "price", "sd": 1}], "pool_items": True}, "pooled items share"),
    ],
)
def test_invalid_setting_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        bayes.fit(TABLE, **SHOP_COLUMNS | settings)


@pytest.mark.parametrize(
    ("amount", "kind", "expected"),
    [(2, "units", "count"), (2, "spend", "continuous"), (1.5, "units", "continuous")],
)
def test_amount_family_follows_the_amounts(amount, kind, expected):
    table = TABLE.assign(y_milk=amount * TABLE["milk"], y_tea=TABLE["tea"])
    study = make_study(table, amounts="y_*", amount_kind=kind)
    assert resolve_model(study, study.data, config.ModelSettings())[1].amount_family == expected
    if amount % 1:
        with pytest.raises(UserError, match="amount_family=continuous"):
            bayes.fit(study, amount_family="count")


def test_reader_setting_is_rejected_with_a_study():
    with pytest.raises(UserError, match="`features`"):
        bayes.fit(make_study(TABLE), features=["nonexistent"])


def test_yaml_defaults_equal_the_python_defaults():
    def read_config(name):
        return yaml.safe_load((Path(__file__).parents[2] / "conf" / f"{name}.yaml").read_text())

    assert read_config("model/default") == config.ModelSettings().model_dump()
    assert read_config("checks/default") == config.CheckSettings().model_dump()
    assert read_config("what_if/default") == config.Scenario().model_dump()
    compare = read_config("task/compare")
    settings = config.VariantSettings(variant=compare["variant"])
    assert (compare["variants"], settings.variant) == (settings.variants, config.BUILT_IN_VARIANTS)


def test_default_intervals_cover_the_rate_of_a_rare_item():
    """Without pooling each item is fitted alone, so 200 items are 200 simulated tables."""
    items = [f"item{item}" for item in range(200)]
    table = pd.DataFrame(np.random.default_rng(0).random((1000, 200)) < 0.002, columns=items)
    counts = table.sum()
    distinct = counts.drop_duplicates()  # tables with the same count have the same posterior
    with pytest.warns(DiagnosticWarning):
        fit = bayes.fit(table.assign(visit=1), items=list(distinct.index))
    assert "unsold_items" in list_codes(fit)
    estimates = fit.summary.set_index("outcome").loc[distinct.index].set_axis(distinct).loc[counts]
    assert np.mean((estimates["lower"] < logit(0.002)) & (logit(0.002) < estimates["upper"])) > 0.9


def test_items_keep_their_prior_without_visits():
    with pytest.warns(DiagnosticWarning):
        fit = bayes.fit(TABLE.assign(came=0, milk=0, tea=0), **SHOP_COLUMNS)
    assert "no_visits" in list_codes(fit)
    for site, sd in (("Y1_given_Y0_beta", 1), ("Y1_given_Y0_intercept", 5)):
        np.testing.assert_allclose(fit.draws[site].std(axis=(0, 1)), sd, rtol=0.06)
        np.testing.assert_allclose(fit.draws[site].mean(axis=(0, 1)), 0, atol=0.08 * sd)


def test_unconverged_fit_warns_and_so_do_its_predictions():
    with pytest.warns(DiagnosticWarning) as record:
        bayes.predict(bayes.fit(TABLE, **SHOP_COLUMNS, draws=10), TABLE)
    assert [each.message.diagnostic.code for each in record] == ["not_converged"] * 2


def test_api_imports_no_plotting_or_command_library():
    script = (
        "import sys, toolkit.bayes.api;"
        "assert not {'hydra', 'numba', 'matplotlib', 'xarray'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.filterwarnings("ignore::toolkit.common.diagnostics.DiagnosticWarning")
@pytest.mark.parametrize("purchase_count", [0, 2])
def test_rare_item_does_not_inflate_expected_or_forecast_spend(purchase_count):
    is_kept = TABLE["tea"].cumsum() <= purchase_count
    table = TABLE.assign(tea=TABLE["tea"] * is_kept).eval("spend_milk = milk * price_tea")
    table = table.eval("spend_tea = tea * price_tea")
    fitted = bayes.fit(table, **SHOP_COLUMNS, amounts="spend_*", draws=250)
    observed = table[["spend_milk", "spend_tea"]].sum(axis=None)
    assert bayes.predict(fitted, table).totals["amount"].sum() == pytest.approx(observed, rel=0.05)
    totals = bayes.forecast(fitted, table.assign(week=1)).totals.set_index("outcome")["mean"]
    assert totals["total revenue"] == pytest.approx(observed, rel=0.05)


@pytest.mark.parametrize(
    ("prior", "message"),
    [({"feature": "age"}, "priors.0.sd"), ({"feature": "age", "sd": 1, "mu": 1}, "priors.0.mu")],
)
def test_error_in_a_nested_setting_names_its_path(prior, message):
    with pytest.raises(UserError, match=message):
        bayes.fit(TABLE, **SHOP_COLUMNS, priors=[prior])


@pytest.mark.parametrize("drop", [True, False])
def test_customers_and_periods_are_found_in_the_index(drop):
    data = make_study(PANEL.set_index(["customer", "week"], drop=drop)).data
    expected = make_study(PANEL).data
    assert list(data.groups) == list(expected.groups)
    assert list(data.periods) == list(expected.periods)
    assert data.features.index[26] == (1, 1)
