name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - id: cache
        uses: actions/cache/restore@v6
        with:
          path: |
            ~/.cache/rocecheck
            ~/.cargo/registry
            target
          key: test-${{ hashFiles('Cargo.lock') }}
          restore-keys: test-
      # Ubuntu denies users their own namespaces, and the tests that need one would be skipped.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ci/test
      # Also after a failure, so that the next attempt need not build everything again.
      - if: ${{ !cancelled() && steps.cache.outputs.cache-hit != 'true' }}
        uses: actions/cache/save@v6
        with:
          path: |
            ~/.cache/rocecheck
            ~/.cargo/registry
            target
          key: ${{ steps.cache.outputs.cache-primary-key }}
