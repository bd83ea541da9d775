"""The choice model as a NumPyro user would write it, sampled by NUTS with its defaults.

Usage: choice_numpyro.py DATA.npz OPTIONS_JSON DRAWS.npz
"""

import json
import sys
import time
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS


def choice_model(data: dict[str, np.ndarray], options: dict[str, Any]) -> None:
    """Non-visitors are dropped from the item stage, which is faster than masking them."""

    def sample_effects(name: str, mean: Any, sd: Any, shape: tuple[int, ...]) -> Any:
        if options["centered"]:
            return numpyro.sample(name, dist.Normal(mean, sd).expand(shape))
        standard = numpyro.sample(f"{name}_raw", dist.Normal().expand(shape))
        return numpyro.deterministic(name, mean + sd * standard)

    def sample_coefficients(name: str, sd: float, is_pooled: bool, *shape: int) -> Any:
        if not is_pooled:
            return numpyro.sample(name, dist.Normal(0, sd).expand(shape))
        mean = numpyro.sample(f"{name}_mean", dist.Normal(0, sd).expand(shape[1:]))
        spread = numpyro.sample(f"{name}_sd", dist.HalfNormal(sd).expand(shape[1:]))
        return sample_effects(name, mean, spread, shape)

    def observe_stage(name: str, outcomes: np.ndarray, rows: Any, is_pooled: bool) -> None:
        features, count = data["features"][rows], outcomes.shape[1]
        shape = count, features.shape[1]
        beta = sample_coefficients(f"{name}_beta", options["slope_sd"], is_pooled, *shape)
        intercept = sample_coefficients(
            f"{name}_intercept", options["intercept_sd"], is_pooled, count
        )
        logits = features @ beta.T + intercept
        if options["num_groups"]:
            spread = numpyro.sample(f"{name}_group_sd", dist.HalfNormal(1))
            effects = sample_effects(f"{name}_group", 0, spread, (options["num_groups"],))
            logits += effects[data["groups"][rows]][:, None]
        numpyro.sample(f"{name}_observed", dist.Bernoulli(logits=logits), obs=outcomes[rows])

    observe_stage("Y0", data["visits"][:, None], slice(None), False)
    observe_stage("Y1_given_Y0", data["baskets"], data["visits"] == 1, options["pool_items"])


if __name__ == "__main__":
    data, options = dict(np.load(sys.argv[1])), json.loads(sys.argv[2])
    numpyro.set_platform(options["device"].replace("gpu", "cuda"))
    numpyro.set_host_device_count(options["chains"])
    compile_times: list[float] = []

    def record_compilation(event: str, seconds: float, **_: Any) -> None:
        if event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration")):
            compile_times.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(record_compilation)
    mcmc = MCMC(
        NUTS(lambda: choice_model(data, options)),
        num_warmup=options["warmup"],
        num_samples=options["draws"],
        num_chains=options["chains"],
        chain_method="parallel" if options["device"] == "cpu" else "vectorized",
        progress_bar=False,
    )
    start = time.perf_counter()
    mcmc.run(jax.random.key(0))
    draws = jax.device_get(mcmc.get_samples(group_by_chain=True))
    seconds = time.perf_counter() - start - sum(compile_times)
    sites = {name: values for name, values in draws.items() if not name.endswith("_raw")}
    np.savez(sys.argv[3], seconds=seconds, **sites)
