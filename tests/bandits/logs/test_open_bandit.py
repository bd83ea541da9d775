import pytest

from toolkit.bandits import load_open_bandit
from toolkit.common.errors import UserError

EVENTS = """,timestamp,item_id,position,click,propensity_score,user_feature_0
0,2019-11-24 00:00:19.7+00:00,10,1,1,0.5,ab
1,2019-11-24 00:00:17+00:00,2,3,0,0.25,cd
"""
ITEMS = ",item_id,item_feature_0\n0,2,shoe\n1,5,coat\n2,10,hat\n"


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "random/men").mkdir(parents=True)
    (tmp_path / "random/men/men.csv").write_text(EVENTS)
    (tmp_path / "random/men/item_context.csv").write_text(ITEMS)
    return tmp_path


@pytest.mark.parametrize("inside", ["", "random", "random/men", "random/men/men.csv"])
def test_the_directory_layout(load_log, directory, inside):
    log = load_log("open_bandit", True, path=directory / inside, campaign="men", order="time")
    assert log.name == "Open Bandit (random/men)"
    assert list(log.arms["title"][log.arm]) == ["Item 2", "Item 10"]
    assert list(log.propensity) == [0.25, 0.5]
    assert log.context.tolist() == [[0, 1], [1, 0]]
    assert log.arm_features[log.arm].tolist() == [[0, 1], [1, 0]]  # hat, shoe


def test_python_reads_the_same_log(load_log, directory):
    log = load_open_bandit(directory, campaign="men")
    assert log.data_key == load_log("open_bandit", path=directory, campaign="men").data_key
    assert [log.position_ids[index] for index in log.position] == ["1", "3"]
    assert load_open_bandit(directory, campaign="men", position=None).position is None
    with pytest.raises(UserError, match="logger"):
        load_open_bandit(directory, "thompson")


def test_a_missing_log_or_item(load_log, directory):
    with pytest.raises(UserError, match=r"bts.men.men\.csv does not exist"):
        load_log("open_bandit", path=directory, campaign="men", logger="bts")
    (directory / "random/men/item_context.csv").write_text(ITEMS.replace("2,10,", "2,11,"))
    with pytest.raises(UserError, match="no row for item 10"):
        load_log("open_bandit", True, path=directory, campaign="men")


def test_the_published_sample(load_log, shared_data):
    log = load_log("open_bandit", True, path=shared_data / "open-bandit")
    assert (len(log.arm), len(log.arms)) == (10_000, 80)
    assert log.position_ids == ["1", "2", "3"]
    assert set(log.propensity) == {1 / 80}
    assert set(log.context.sum(axis=1)) == {4}
