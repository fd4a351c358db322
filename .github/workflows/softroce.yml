# Runs every case under SoftRoCE, and publishes the reports of the main branch to Pages.
name: SoftRoCE

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    outputs:
      page: ${{ steps.page.outputs.artifact_id }}
    steps:
      - uses: actions/checkout@v7
      - uses: ./
      # The reports of a failed run matter most, so they are published too.
      - id: page
        if: ${{ !cancelled() && github.ref == 'refs/heads/main' }}
        uses: actions/upload-pages-artifact@v5
        with:
          path: ${{ runner.temp }}/reports

  publish:
    needs: run
    if: ${{ !cancelled() && needs.run.outputs.page != '' }}
    runs-on: ubuntu-24.04
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
