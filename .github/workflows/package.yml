# Builds the tarball and the .deb of a tagged version, and attaches them to a draft of its release.
name: Package

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      # In the oldest system that is supported, as the program needs the C library that it was built with.
      - run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
          docker run --rm --volume "$PWD:/source" --volume "$(rustc --print sysroot):/rust:ro" --workdir /source \
            --env PATH=/rust/bin:/usr/sbin:/usr/bin:/sbin:/bin --env SOURCE_DATE_EPOCH="$(git log -1 --format=%ct)" \
            ubuntu:22.04 sh -c 'apt-get update -qq && apt-get install -qq ca-certificates && ci/package dist'
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
