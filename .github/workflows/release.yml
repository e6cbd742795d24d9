name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  publish:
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
      # Docker's builders need an emulated machine for a long time, so they are left out.
      - run: scripts/test-release emulated arm64-kernel published reproducible builder cargo-install
      - run: scripts/publish "$GITHUB_REF_NAME"
      - run: apt-get install -y gh && gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/publish/*
        env:
          GH_TOKEN: ${{ github.token }}
