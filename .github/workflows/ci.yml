name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    container:
      image: rust:1.95.0-bookworm
      # The scripts make namespaces and containers, whose store cannot be on an overlay.
      # In a cgroup v2 namespace of its own, the job would be at the root, and could give no controller to a container.
      options: --privileged --cgroupns=host --volume /tmp
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD" && rustup component add clippy rustfmt rust-src
      - run: .ci/run
