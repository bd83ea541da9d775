"""The available config files, built-in and the user's, and the help that lists them."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[2]
# A wheel contains conf/ and experiments/ inside the package; a checkout has them beside it.
_ROOT = PACKAGE_DIRECTORY if (PACKAGE_DIRECTORY / "conf").is_dir() else PACKAGE_DIRECTORY.parent
CONFIG_DIRECTORY = _ROOT / "conf"
PRESET_DIRECTORY = _ROOT / "experiments"

USAGE = """\
Judge a recommender or a shopping model from logged data.

usage: toolkit [GROUP=OPTION ...] [SETTING=VALUE ...]   one run
       toolkit -m SETTING=A,B,C ...                     a sweep; repeat it to resume
       toolkit report DIR ... [output_dir=DIR]          compare finished or partial runs
       toolkit rerun DIR [output_dir=DIR]               repeat a run

examples:
  toolkit
  toolkit data=movielens data.release=ml-25m policy=[ucb1,thompson]
  toolkit data=log data.path=clicks.csv data.arm=item data.reward=click
  toolkit task=off_policy data=log data.path=clicks.csv target=uniform
  toolkit task=choice model.masked=false
  toolkit task=choice data=table data.path=shop.csv data.visit=came data.items=[milk,tea]
  toolkit experiment=masking output_dir=masking
  toolkit -m policy=epsilon_greedy policy.epsilon_greedy.epsilon=0.01,0.1,0.3

flags:
  --cfg job             print every setting of this command, and run nothing
  --config-dir DIR      add your own options and presets, or replace built-in ones
  --hydra-help          Hydra's other flags, shell completion among them
"""


def list_options(config_directory: Path | None = None) -> dict[str, dict[str, Path]]:
    """Return each group's files by option name. Those in `config_directory` take precedence."""
    files = [(path.parent.name, path) for path in sorted(CONFIG_DIRECTORY.glob("*/*.yaml"))]
    files += [("experiment", path) for path in sorted(PRESET_DIRECTORY.glob("*.yaml"))]
    if config_directory:
        files += [(path.parent.name, path) for path in sorted(config_directory.glob("*/*.yaml"))]
    groups: dict[str, dict[str, Path]] = {"task": {}}
    for group, path in files:
        groups.setdefault(group, {})[path.stem] = path
    return groups


def format_help(config_directory: Path | None = None) -> str:
    """Return the text of `--help`: the usage, and every option with its description."""
    lines = [USAGE]
    for group, files in list_options(config_directory).items():
        lines.append(f"{group}=")
        for name, path in files.items():
            lines.append(f"  {name:<21} {_read_description(path)}".rstrip())
    return "\n".join(lines)


def _read_description(path: Path) -> str:
    """The first comment in the file that is not a directive."""
    lines = path.read_text(encoding="utf-8").splitlines()
    comments = (line[1:].strip() for line in lines if line.startswith("#"))
    return next((text for text in comments if not text.startswith("@")), "")
