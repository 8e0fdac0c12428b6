"""The benchmark version that this release runs. Records of earlier ones can be read, but not run again."""

from factbench.support.errors import UserError

VERSION = 3

RELEASES = {1: "0.1.0 (commit 7488c97)", 2: "0.2.0 (commit 7e0b073)"}


def check_version(number: int | None) -> None:
    """Refuses a `--benchmark` that this release does not run."""
    if number in RELEASES:
        raise UserError(
            f"This release runs only benchmark version {VERSION}.\n"
            f"Leave out --benchmark, or install factbench {RELEASES[number]} to run version {number}."
        )
    if number not in (None, VERSION):
        raise UserError(f"This release has no benchmark version {number}. Upgrade factbench for later ones.")
