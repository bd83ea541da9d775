"""Effective samples per second of pooled models, against NumPyro NUTS and PyMC with nutpie."""

from harness import create_parser
from harness.choice import SamplingCase, compare_samplers

from toolkit.bayes.model.choice import ModelSpec
from toolkit.bayes.model.simulate import simulate


def build_case(
    rows: int, items: int, item_rate: float, pool_items: bool, groups: int
) -> SamplingCase:
    """Peers get sparse items non-centered, and customers with 40 rows each centered."""
    shop = {"item_rate": item_rate, "item_spread": 0.3, "slope_sd": 0.5, "visit_rate": 0.6}
    data, _ = simulate(rows, 5, items, seed=0, groups=groups, group_features=2, **shop)
    spec = ModelSpec(items, intercept_sd=5.0, pool_items=pool_items, num_groups=groups)
    pooled = " and ".join(["items"] * pool_items + [f"{groups} customers"] * bool(groups))
    return SamplingCase(
        f"{rows:,} x 5 x {items}, pooling {pooled}", data, spec, centered=groups > 0
    )


if __name__ == "__main__":
    is_quick = create_parser(__doc__).parse_args().quick
    sizes = (
        [(300, 5, 0.2, True, 8)]
        if is_quick
        else [(500, 100, 0.02, True, 0), (4_000, 5, 0.2, False, 100)]
    )
    compare_samplers(
        [build_case(*each) for each in sizes], ["NumPyro NUTS", "PyMC + nutpie"], is_quick
    )
