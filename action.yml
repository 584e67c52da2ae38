name: knowngood
description: Runs a CUDA support matrix, or checks a project's requirements, and writes the step summary. For Linux runners.

inputs:
  command:
    description: "`run` for a matrix, `lookup` for a project's requirements, or `install` to only put knowngood on PATH."
    default: run
  file:
    description: The matrix for `run` (by default matrix.yaml), or the requirements or lock file for `lookup`.
    default: ""
  arguments:
    description: Further arguments, quoted as in a shell, such as `--no-gpu` or `--gpu 'RTX 4090' --driver 550`.
    default: ""
  out:
    description: The folder for the results and the site of `run`.
    default: reports
  package:
    description: >-
      What to give `pip install`, such as the path or URL of a wheel. By default the program is that of the release which
      the action's tag names, and for a branch or a commit it is built with cargo.
    default: ""
  cache:
    description: "Whether GitHub's cache keeps the layers: `true`, `false`, or `auto` for only on GitHub's own runners."
    default: auto

outputs:
  exit-code:
    description: The exit code of `run` or `lookup`. The step fails unless it is 0.
    value: ${{ steps.command.outputs.code }}

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
        REF: ${{ github.action_ref }}
      run: |
        if [[ -n $PACKAGE ]]; then
          echo "kind=package"
        elif [[ $REF =~ ^v[0-9]+\.[0-9]+\.[0-9]+ ]]; then
          echo "kind=release"
        else
          echo "kind=build"
          cd "$GITHUB_ACTION_PATH"
          echo "digest=$(find Cargo.* build.rs src images reports -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum | cut -c-32)"
        fi >> "$GITHUB_OUTPUT"

    - if: steps.source.outputs.kind == 'build'
      id: built
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/knowngood
        key: knowngood-program-${{ runner.environment }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}

    - id: install
      shell: bash
      env:
        KIND: ${{ steps.source.outputs.kind }}
        IS_BUILT: ${{ steps.built.outputs.cache-hit }}
        PACKAGE: ${{ inputs.package }}
        RELEASE: ${{ github.server_url }}/${{ github.action_repository }}/releases/download/${{ github.action_ref }}
      run: |
        folder=$RUNNER_TEMP/knowngood
        mkdir -p "$folder/bin"
        case $KIND in
          package)
            python3 -m venv "$folder/python"
            "$folder/python/bin/pip" install --quiet --force-reinstall "$PACKAGE"
            cp "$folder/python/bin/knowngood" "$folder/bin"
            ;;
          release)
            cd "$folder"
            name=knowngood-${RELEASE##*/v}-$(uname -m)-linux
            curl --fail --silent --show-error --location --retry 3 --remote-name-all "$RELEASE/$name.tar.gz" "$RELEASE/SHA256SUMS"
            sha256sum --check --ignore-missing SHA256SUMS
            tar -xzf "$name.tar.gz" -C bin --strip-components 1 "$name/knowngood"
            ;;
          build)
            [[ $IS_BUILT == true ]] || cargo install --locked --root "$folder" --path "$GITHUB_ACTION_PATH"
            ;;
        esac
        "$folder/bin/knowngood" --version
        echo "$folder/bin" >> "$GITHUB_PATH"

    - id: layers
      if: inputs.command == 'run' && (inputs.cache == 'true' || (inputs.cache == 'auto' && runner.environment == 'github-hosted'))
      shell: bash
      env:
        FILE: ${{ inputs.file || 'matrix.yaml' }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        digest=$({ echo "$ARGUMENTS"; cat "$FILE" "${FILE%.*}.lock" 2>/dev/null || true; } | sha256sum | cut -c-32)
        echo "key=knowngood-layers-$RUNNER_ARCH-$digest" >> "$GITHUB_OUTPUT"
        echo "folder=${KNOWNGOOD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/knowngood}/layers" >> "$GITHUB_OUTPUT"

    - if: steps.layers.outputs.key
      id: restored
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.layers.outputs.folder }}
        key: ${{ steps.layers.outputs.key }}

    - id: command
      if: inputs.command != 'install'
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        FILE: ${{ inputs.file }}
        ARGUMENTS: ${{ inputs.arguments }}
        OUT: ${{ inputs.out }}
      run: |
        # xargs splits at spaces and honours quotes, but runs nothing that the text holds.
        xargs --no-run-if-empty printf '%s\0' <<< "$ARGUMENTS" > "$RUNNER_TEMP/knowngood-arguments"
        mapfile -d '' arguments < "$RUNNER_TEMP/knowngood-arguments"
        code=0
        case $COMMAND in
          run)
            touch "$RUNNER_TEMP/knowngood-started"
            knowngood run --file "${FILE:-matrix.yaml}" --out "$OUT" "${arguments[@]}" || code=$?
            # The folder may still hold an earlier run's results.
            if [[ $OUT/results.json -nt $RUNNER_TEMP/knowngood-started ]]; then
              knowngood report "$OUT" --format markdown >> "$GITHUB_STEP_SUMMARY"
            else
              echo "knowngood stored no results, and exited with $code. The log says why." >> "$GITHUB_STEP_SUMMARY"
            fi
            ;;
          lookup)
            knowngood lookup ${FILE:+-r "$FILE"} "${arguments[@]}" 2>&1 | tee "$RUNNER_TEMP/knowngood-answer" || code=$?
            # Indented text stays text in Markdown, whatever it holds.
            { echo; sed 's/^/    /' "$RUNNER_TEMP/knowngood-answer"; } >> "$GITHUB_STEP_SUMMARY"
            ;;
          *)
            echo "::error::The input \`command\` must be run, lookup or install."
            code=2
            ;;
        esac
        echo "code=$code" >> "$GITHUB_OUTPUT"
        exit "$code"

    # A red matrix has downloaded as much as a green one. One with errors may have only a part.
    - if: ${{ !cancelled() && steps.layers.outputs.key && steps.restored.outputs.cache-hit != 'true' && contains(fromJSON('["0", "1"]'), steps.command.outputs.code) }}
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.layers.outputs.folder }}
        key: ${{ steps.layers.outputs.key }}
