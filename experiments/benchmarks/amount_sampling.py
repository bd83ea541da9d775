"""Effective samples per second of unpooled fits with amounts, against Bambi with nutpie."""

from harness import create_parser
from harness.choice import SamplingCase, compare_samplers

from toolkit.bayes.model.choice import ModelSpec
from toolkit.bayes.model.simulate import simulate


def build_case(rows: int, items: int, family: str) -> SamplingCase:
    rates = {"visit_rate": 0.6, "item_rate": 0.3, "slope_sd": 0.5}
    data, _ = simulate(rows, 5, items, seed=0, amount_family=family, **rates)
    spec = ModelSpec(items, intercept_sd=5.0, amount_family=family)
    return SamplingCase(f"{rows:,} x 5 x {items}, {family} amounts", data, spec)


if __name__ == "__main__":
    is_quick = create_parser(__doc__).parse_args().quick
    sizes = (1_000, 1) if is_quick else (10_000, 2)
    cases = [build_case(*sizes, family) for family in ("count", "continuous")]
    compare_samplers(cases, ["Bambi + nutpie"], is_quick)
