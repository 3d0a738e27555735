site_name: gpuboost
site_description: Gradient-boosted trees with XGBoost's interface, and the same model on every GPU and CPU
site_dir: build/manual
use_directory_urls: false # so that the pages open from disk
theme:
  name: readthedocs
  highlightjs: false # it would load from the network
markdown_extensions:
  - tables
  - toc:
      permalink: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Start:
      - install.md
      - docker.md
      - moving.md
  - Use:
      - python-api.md
      - command-line.md
      - data.md
      - sparse.md
      - categories.md
      - objectives.md
      - trees.md
      - tree-methods.md
      - tuning.md
      - tracking.md
      - explanations.md
      - plots.md
      - deployment.md
      - scaling.md
      - scaling.md
      - troubleshooting.md
  - Look up:
      - parameters.md
      - differences.md
      - model-format.md
      - limits.md
      - limits.md
      - performance.md
      - benchmarks.md
  - Develop:
      - architecture.md
      - kernels.md
      - gpu-costs.md
