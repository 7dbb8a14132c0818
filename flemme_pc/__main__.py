import sys

from flemme_pc.cli import main

if __name__ == "__main__":
    sys.exit(main())
