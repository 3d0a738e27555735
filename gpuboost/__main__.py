"""`python -m gpuboost` is the `gpuboost` command."""

from gpuboost.cli import main

main()
