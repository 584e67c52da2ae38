# Builds the wheels, conda packages and archives of a tag such as v0.1.0, and attaches them to its release.
# It uploads nothing to a package index.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  release:
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Install the compilers
        run: |
          sudo apt-get update
          sudo apt-get install -y gcc-aarch64-linux-gnu qemu-user-static gcc-mingw-w64-x86-64-win32 nasm
          rustup default 1.95
          rustup target add aarch64-unknown-linux-gnu x86_64-pc-windows-gnu
          dirname "$MAMBA_EXE" >> "$GITHUB_PATH"
      - name: Check that the tag names the crate's version
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid | sed 's/.*[#@]//')"
      - name: Check the licences and sources of all dependencies
        run: |
          micromamba create --yes --channel conda-forge --prefix "$RUNNER_TEMP/deny" cargo-deny=0.19
          "$RUNNER_TEMP/deny/bin/cargo-deny" --locked check licenses sources
      - run: .ci/release
      - run: .ci/install dist
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cargo package --locked --no-verify --target-dir "$RUNNER_TEMP"
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md \
            dist/knowngood-* dist/SHA256SUMS "$RUNNER_TEMP"/package/*.crate
