import pandas as pd
import pytest

TINY_REPLAY = ["replicates=2", "horizon=50"]
SWEEPS = {
    "exploration": (6, ["data.events=20000", *TINY_REPLAY]),
    "slate_and_batch": (4, ["slate_size=1,20", "batch_size=10,100000", *TINY_REPLAY]),
    "rating_threshold": (2, ["data=movielens_sample", "data.threshold=3,5", *TINY_REPLAY]),
    "masking_error": (4, ["data.rows=300", "data.visit_rate=0.5", "seed=0,1"]),
}


@pytest.mark.usefixtures("skip_rendering")
@pytest.mark.parametrize("name", SWEEPS)
def test_sweep_preset_ends_in_one_comparison(run_toolkit, name):
    job_count, overrides = SWEEPS[name]
    sweep = run_toolkit(f"experiment={name}", *overrides)
    assert sweep.read_table("results")["job"].nunique() == job_count
    assert pd.read_csv(sweep.dir / "plots" / "comparison.csv")["value"].notna().all()
