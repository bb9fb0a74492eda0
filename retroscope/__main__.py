import sys

from retroscope.cli.app import main

if __name__ == "__main__":
    sys.exit(main())
