"""`reduce` with no rewrite to try, so that `--fix` goes straight to a split. It takes the same arguments."""

import sys

import reducer.cli
from reducer.rewrites import rules

if __name__ == "__main__":
    rules.RULES = ()  # before the search is imported, which the command does only once it runs
    sys.exit(reducer.cli.main())
