"""Effective samples per second without pooling, against NumPyro NUTS and PyMC with nutpie."""

from harness import create_parser
from harness.choice import SamplingCase, compare_samplers

from toolkit.bayes.model.choice import ModelSpec
from toolkit.bayes.model.simulate import simulate, simulate_reference


def build_correlated_case(rows: int, features: int, items: int) -> SamplingCase:
    data, _ = simulate(rows, features, items, seed=0, correlation=0.7, visit_rate=0.6)
    return SamplingCase(f"{rows:,} x {features} x {items}, correlated", data, ModelSpec(items))


if __name__ == "__main__":
    is_quick = create_parser(__doc__).parse_args().quick
    reference = SamplingCase("10,000 x 3 x 2, reference", simulate_reference()[0], ModelSpec(2))
    cases = (
        [build_correlated_case(1_000, 3, 2)]
        if is_quick
        else [reference, build_correlated_case(10_000, 10, 5)]
    )
    compare_samplers(cases, ["NumPyro NUTS", "PyMC + nutpie"], is_quick)
