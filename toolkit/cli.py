"""The `toolkit` command: command line -> Hydra -> runner. Lazy imports keep `--help` fast."""

import gc
import os
import shlex
import sys
from pathlib import Path

from toolkit.common.errors import UserError
from toolkit.runner.config.catalog import format_help
from toolkit.runner.interrupt import EXIT_INTERRUPTED, install_interrupt_watchdog
from toolkit.runner.messages import format_error

EXIT_BROKEN_PIPE = 141


def main() -> None:
    """Run the process's command line, and exit with its status."""
    gc.set_threshold(100_000)  # imports create many objects and little garbage
    install_interrupt_watchdog()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        exit_status = execute(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has exited
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        exit_status = EXIT_BROKEN_PIPE
    gc.freeze()  # skips the final collection
    sys.exit(exit_status)


def execute(arguments: list[str]) -> int:
    """Run one command line, given without the program name, and return its exit status."""
    command = shlex.join(["toolkit", *arguments])
    try:
        if arguments[:1] in (["report"], ["rerun"]):
            return _execute_subcommand(arguments[0], arguments[1:], command)
        return _execute_overrides(arguments, command)
    except BrokenPipeError:
        raise
    except (UserError, OSError) as error:
        print(f"Error: {format_error(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. Repeat a sweep with the same output_dir to resume it.", file=sys.stderr)
        return EXIT_INTERRUPTED


def _execute_overrides(arguments: list[str], command: str) -> int:
    from toolkit.runner.config import hydra_adapter

    flags = hydra_adapter.parse_flags(arguments)
    config_directory = _resolve_path(flags.config_dir) if flags.config_dir else None
    if flags.help:
        print(format_help(config_directory))
        return 0

    from toolkit.runner.config.composer import Composer
    from toolkit.runner.config.overrides import quote_override

    composer = Composer(config_directory)
    lines = [quote_override(line, flags.multirun) for line in flags.overrides]
    if flags.cfg or flags.info or flags.hydra_help or flags.shell_completion:
        composer.print_information(flags, lines)
        return 0

    from toolkit.runner.commands import run_overrides

    return run_overrides(composer, lines, flags.multirun, command)


def _execute_subcommand(name: str, arguments: list[str], command: str) -> int:
    """`report` and `rerun` start from directories, and compose no config."""
    if "--help" in arguments or "-h" in arguments:
        print(format_help())
        return 0

    from toolkit.runner.commands import repeat_run, report_runs

    directories, output_directory = [], None
    for argument in arguments:
        if argument.startswith("output_dir="):
            output_directory = _resolve_path(argument.removeprefix("output_dir="))
        else:
            directories.append(_resolve_path(argument))
    return (report_runs if name == "report" else repeat_run)(directories, output_directory, command)


def _resolve_path(text: str) -> Path:
    return Path(text).expanduser().absolute()
