name: rocecheck
description: Test NICs and switches for lossless RoCEv2, on SoftRoCE or in a lab, and report the verdicts.

inputs:
  options:
    description: Filters and options of `rocecheck run`, such as `--quick --waivers waivers.toml`.
    default: ""
  lab:
    description: A lab file. Without one, the cases run on SoftRoCE.
    default: ""
  publish:
    description: With `true`, a lab's reports go on the job's page and into an artifact, without names, addresses or captures.
    default: "false"
  hide:
    description: More words to hide in a lab's published reports, such as a project's name.
    default: ""
  name:
    description: The name of the artifact and of its folder. Each use in one workflow needs its own.
    default: reports

outputs:
  reports:
    description: The folder of the reports that may be published.
    value: ${{ runner.temp }}/${{ inputs.name }}

runs:
  using: composite
  steps:
    - id: cache
      shell: bash
      run: '"$GITHUB_ACTION_PATH/ci/job" key >>"$GITHUB_OUTPUT"'
    - id: restore
      if: ${{ runner.environment == 'github-hosted' }}
      uses: actions/cache/restore@v6
      with:
        path: |
          ~/.cache/rocecheck
          ~/.cargo/registry
          ${{ runner.tool_cache }}/rocecheck
        key: rocecheck-${{ steps.cache.outputs.key }}

    - if: ${{ inputs.lab == '' }}
      shell: bash
      env:
        CARGO_TARGET_DIR: ${{ runner.tool_cache }}/rocecheck
        ROCECHECK_OPTIONS: ${{ inputs.options }}
        NAME: ${{ inputs.name }}
      run: exec "$GITHUB_ACTION_PATH/ci/job" run "$RUNNER_TEMP/$NAME"

    - if: ${{ inputs.lab != '' }}
      shell: bash
      env:
        CARGO_TARGET_DIR: ${{ runner.tool_cache }}/rocecheck
        ROCECHECK_OPTIONS: ${{ inputs.options }}
        LAB: ${{ inputs.lab }}
        KEPT: rocecheck-runs/${{ github.run_id }}-${{ github.run_attempt }}-${{ inputs.name }}
      run: |
        "$GITHUB_ACTION_PATH/ci/lab" check "$LAB" "$HOME/$KEPT"
        exec "$GITHUB_ACTION_PATH/ci/lab" run "$LAB" "$HOME/$KEPT"
    - if: ${{ always() && inputs.lab != '' }}
      shell: bash
      env:
        CARGO_TARGET_DIR: ${{ runner.tool_cache }}/rocecheck
        LAB: ${{ inputs.lab }}
        KEPT: rocecheck-runs/${{ github.run_id }}-${{ github.run_attempt }}-${{ inputs.name }}
      run: '"$GITHUB_ACTION_PATH/ci/lab" restore "$LAB" "$HOME/$KEPT"'
    - if: ${{ !cancelled() && inputs.lab != '' && inputs.publish == 'true' }}
      shell: bash
      env:
        CARGO_TARGET_DIR: ${{ runner.tool_cache }}/rocecheck
        ROCECHECK_HIDE: ${{ inputs.hide }}
        NAME: ${{ inputs.name }}
        KEPT: rocecheck-runs/${{ github.run_id }}-${{ github.run_attempt }}-${{ inputs.name }}
      run: '"$GITHUB_ACTION_PATH/ci/lab" publish "$HOME/$KEPT" "$RUNNER_TEMP/$NAME"'

    # The reports of a failed run matter most, so these steps run after one too.
    - if: ${{ !cancelled() && (inputs.lab == '' || inputs.publish == 'true') }}
      shell: bash
      env:
        NAME: ${{ inputs.name }}
      run: '"$GITHUB_ACTION_PATH/ci/job" summary "$RUNNER_TEMP/$NAME"'
    - if: ${{ !cancelled() && (inputs.lab == '' || inputs.publish == 'true') }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}
        path: ${{ runner.temp }}/${{ inputs.name }}
    # A failed case is no reason to build and to download the kernel again next time.
    - if: ${{ !cancelled() && steps.restore.outcome == 'success' && steps.restore.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v6
      with:
        path: |
          ~/.cache/rocecheck
          ~/.cargo/registry
          ${{ runner.tool_cache }}/rocecheck
        key: ${{ steps.restore.outputs.cache-primary-key }}
