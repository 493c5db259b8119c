"""`python -m modfs` is the `modfs` command."""

from modfs.cli import main

if __name__ == "__main__":
    main()
