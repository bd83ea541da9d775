import pytest

from toolkit.common.diagnostics import Diagnostic
from toolkit.runner.messages import expand_keywords, translate_diagnostic

CONFIG = {
    "what_if": {"items": [], "randomised": False},
    "seed": 0,
    "data": {"kind": "log", "items": 3, "seed": 1, "time": None, "order": "time"},
    "evaluator": {"kind": "replay"},
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("`items=2` or items=2", "`data.items=2` or items=2"),
        ("`what_if.items`", "`what_if.items`"),
        ("`seed` and `evaluator=queue`", "`seed` and `evaluator=queue`"),
        ("`order=time time=None`", "`data.order=time data.time=null`"),
        ("`randomised=True`", "`what_if.randomised=true`"),
        ("`unknown=time` and `tems`", "`unknown=time` and `tems`"),
    ],
)
def test_backticked_keywords_become_config_keys(text, expected):
    assert expand_keywords(text, CONFIG) == expected


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        ("Set `order=time`.", ""),
        ("Use `evaluator=replay`. Raise `items`.", "Raise `data.items`."),
        ("Set `time=None`. Collect more data.", "Collect more data."),
        ("Set `seed=0` and `items=4`.", "Set `seed=0` and `data.items=4`."),
    ],
)
def test_hint_that_is_already_followed_is_dropped(hint, expected):
    diagnostic = translate_diagnostic(Diagnostic("code", "warning", "`order=time`.", hint), CONFIG)
    assert (diagnostic.message, diagnostic.remediation_hint) == ("`data.order=time`.", expected)
