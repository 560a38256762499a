# A tag such as v1.2.3 builds the Python package and publishes it. Started by hand, this only builds.
# docs/install.md says what must be set up first.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions: {}

jobs:
  build:
    strategy:
      matrix:
        include:
          - { architecture: x86_64, runner: ubuntu-24.04 }
          - { architecture: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install Rust
        run: rustup toolchain install stable --profile minimal --no-self-update && rustup default stable
      - name: Check that the tag is the version
        if: github.event_name == 'push'
        run: |
          for manifest in Cargo.toml python/Cargo.toml; do
            if ! grep -Fqx "version = \"${GITHUB_REF_NAME#v}\"" "$manifest"; then
              echo "::error file=$manifest::The version in $manifest is not that of the tag $GITHUB_REF_NAME"
              exit 1
            fi
          done
      - run: scripts/wheel.sh
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.architecture }}
          path: dist/*.whl
          if-no-files-found: error
      # Both runners make a source archive, and one is enough.
      - uses: actions/upload-artifact@v7
        if: matrix.architecture == 'x86_64'
        with:
          name: source
          path: dist/*.tar.gz
          if-no-files-found: error

  # Only this job can prove its identity to the package index, and it runs none of the project's code.
  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
