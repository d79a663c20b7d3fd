"""`python -m tinyreg script.py` runs a PyTorch script on tinyreg."""

import sys

from tinyreg.compat.runner import main

if __name__ == "__main__":
    main(sys.argv[1:])
