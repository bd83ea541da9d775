"""An unpooled fit of a million rows, 10 features and 20 items: its time, scaling and memory."""

import resource

from harness import create_parser, print_table
from harness.choice import fit_toolkit

from toolkit.bayes.model.choice import ModelSpec
from toolkit.bayes.model.simulate import simulate


def build_row(row_count: int) -> list[str]:
    fit = fit_toolkit(simulate(row_count, 10, 20, seed=0, visit_rate=0.6)[0], ModelSpec(20))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux units
    times = f"{fit.total_seconds:.1f}", f"{fit.seconds:.1f}"
    return [f"{row_count:,}", *times, f"{fit.ess:,.0f}", f"{peak:.2f}"]


if __name__ == "__main__":
    max_rows = 20_000 if create_parser(__doc__).parse_args().quick else 1_000_000
    header = ["simulated rows", "first call, s", "later call, s", "smallest ESS", "peak GB"]
    print_table(header, map(build_row, (max_rows // 10, max_rows)))
