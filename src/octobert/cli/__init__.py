"""The `octobert` command, with one file for each group of subcommands."""

from octobert.cli.app import main
