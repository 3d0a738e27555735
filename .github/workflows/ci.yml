name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run

  # Needs a runner with a GPU and the NVIDIA Container Toolkit, whose label is in the repository
  # variable GPU_RUNNER. Pull requests are left out, since their code would run on that machine.
  gpu:
    if: vars.GPU_RUNNER != '' && github.event_name != 'pull_request'
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 45
    env:
      COMPOSE_FILE: docker/compose.yaml
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Without a working card the tests would use the emulator, and pass.
      - name: Train on the card
        run: docker compose run --rm --build --entrypoint python cuda -c "import gpuboost as g; g.train({'device':'cuda'}, g.DMatrix([[0], [1]], [0, 1]))"
      - name: Test on the card
        run: docker compose run --rm --build test
