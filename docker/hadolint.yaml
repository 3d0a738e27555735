ignored:
  # Debian and Ubuntu drop superseded packages, so a pinned version soon stops the build.
  - DL3008
