import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from toolkit import bayes
from toolkit.bayes.diagnostics import sbc
from toolkit.bayes.samplers import sample
from toolkit.common.diagnostics import DiagnosticWarning
from toolkit.common.errors import UserError

OVERRIDES = ("experiment=calibration", "datasets=60", "sampler.chains=2", "sampler.draws=400")
KEYWORDS = {"datasets": 60, "rows": 100, "intercept_sd": 5.0, "chains": 2, "draws": 400}


def test_the_command_and_python_find_the_default_sampler_calibrated_on_rare_items(run_toolkit):
    run, result = run_toolkit(*OVERRIDES), bayes.run_sbc(**KEYWORDS)
    assert run.diagnostic_codes == [each.code for each in result.diagnostics]
    assert run.diagnostic_codes[0] == "calibrated"
    pd.testing.assert_frame_equal(run.read_table("ranks"), result.ranks)
    assert run.metrics["with_rare_items"] > 30
    assert run.metrics["coverage"] == pytest.approx(0.95, abs=0.03)
    assert len(result.ranks) == 60 * 13
    assert (run.dir / "plots" / "ranks.png").exists()


def test_the_unmasked_model_fails_on_its_items_alone():
    with pytest.warns(DiagnosticWarning) as warnings:
        result = bayes.run_sbc(masked=False, **KEYWORDS)
    passed = result.tests.groupby("site")["passed"]
    assert warnings[0].message.diagnostic.code == "not_calibrated"
    assert passed.all()["Y0_intercept"]
    assert not passed.any()["Y1_given_Y0_intercept"]


def test_pooled_items_are_calibrated():
    result = bayes.run_sbc(datasets=30, rows=60, pool_items=True, chains=1, draws=100, warmup=30)
    assert "Y1_given_Y0_beta_sd" in set(result.tests["site"])
    assert result.metrics["passed"]


def test_a_sampler_that_ignores_the_data_fails_on_the_log_likelihood(monkeypatch):
    def sample_item_prior(data, spec, **options):
        return sample(data._replace(available=np.zeros((100, 3), bool)), spec, **options)

    monkeypatch.setattr(sbc, "sample", sample_item_prior)
    with pytest.warns(DiagnosticWarning):
        result = bayes.run_sbc(**KEYWORDS | {"datasets": 30})
    assert result.tests.query("not passed")["site"].tolist() == ["log_likelihood"]


def test_the_uniformity_test_keeps_its_size_and_detects_bias_and_width():
    errors = np.random.default_rng(0).normal(size=(2000, 300))
    p_values = np.array([sbc.compute_uniformity_p_value(row) for row in ndtr(errors)])
    assert np.mean(p_values < 0.05) == pytest.approx(0.05, abs=0.015)
    for distorted in (errors[0] + 0.4, errors[0] * 1.4, errors[0] / 1.4):
        assert sbc.compute_uniformity_p_value(ndtr(distorted)) < 1e-4


@pytest.mark.parametrize(
    "keywords",
    [
        {"pool_groups": True},
        {"taste_effects": True},
        {"period_effects": True},
        {"substitutes": 2},
        {"priors": [{"feature": "x0", "sd": 1}]},
        {"rows": 10**9},
        {"datasets": 3},
        {"dataset": 30},
    ],
)
def test_an_invalid_setting_is_named(keywords):
    with pytest.raises(UserError, match=f"`{next(iter(keywords))}"):
        bayes.run_sbc(**keywords)
