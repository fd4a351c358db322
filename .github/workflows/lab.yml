# Runs the cases on a lab, from a self-hosted runner with the label rocecheck-lab.
#
# Only a person with write access can start it: no push and no pull request does, and so no fork. The run and its
# logs stay on the runner, in ~/rocecheck-runs, unless `publish` is ticked.
name: Lab

on:
  workflow_dispatch:
    inputs:
      options:
        description: Filters and options of `rocecheck run`
        type: string
        default: ""
      publish:
        description: Publish the reports, with names and addresses redacted and captures left out
        type: boolean
        default: false

permissions:
  contents: read

# One run at a time, and a new one never cancels one that may be sending pauses.
concurrency:
  group: rocecheck-lab
  cancel-in-progress: false

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  run:
    if: ${{ !github.event.repository.fork }}
    runs-on: [self-hosted, linux, rocecheck-lab]
    timeout-minutes: 240
    env:
      LAB: ${{ vars.ROCECHECK_LAB || '/etc/rocecheck/lab.toml' }}
      KEPT: rocecheck-runs/${{ github.run_id }}-${{ github.run_attempt }}
    outputs:
      page: ${{ steps.page.outputs.artifact_id }}
    steps:
      - uses: actions/checkout@v7
        with:
          clean: false
          persist-credentials: false
      - run: ci/lab check "$LAB" "$HOME/$KEPT"
      - run: exec ci/lab run "$LAB" "$HOME/$KEPT"
        env:
          ROCECHECK_OPTIONS: ${{ inputs.options }}
      - if: ${{ always() }}
        run: ci/lab restore "$LAB" "$HOME/$KEPT"

      - id: redact
        if: ${{ !cancelled() && inputs.publish }}
        run: ci/lab publish "$HOME/$KEPT" "$RUNNER_TEMP/reports"
        env:
          # A secret, as the job's log shows the value of every other variable.
          ROCECHECK_HIDE: ${{ secrets.ROCECHECK_HIDE }}
      - if: ${{ !cancelled() && steps.redact.outcome == 'success' }}
        run: ci/job summary "$RUNNER_TEMP/reports"
      - id: page
        if: ${{ !cancelled() && steps.redact.outcome == 'success' }}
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
