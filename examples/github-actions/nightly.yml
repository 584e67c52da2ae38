# Copy this to .github/workflows/. knowngood's docs/guide/nightly.md explains the commands.
#
# It reads new releases into the catalog and locks them, runs what has changed on each kind of GPU runner, merges the
# results, writes a step summary and a JUnit file, and publishes to Pages. Only then does it fail, if the night failed.
#
# In the repository's settings, set Pages to deploy from GitHub Actions, and add these variables:
#   KNOWNGOOD_GIT        the git URL to install knowngood from
#   KNOWNGOOD_REVISION   the commit to install
#   KNOWNGOOD_RUNNERS    a label for each kind of self-hosted runner, as JSON
#   KNOWNGOOD_PUBLISHED  set to any text after the first night is published, so that a missing site is an error
name: Support matrix

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

# Each night reads the previous night's site, so nights must not overlap.
concurrency: support-matrix

permissions:
  contents: read

env:
  REQUIRED: ${{ vars.KNOWNGOOD_PUBLISHED }}

defaults:
  run:
    shell: bash

jobs:
  # GitHub switches a schedule off after 60 days without activity in a public repository. Enabling it restarts the count.
  stay-scheduled:
    runs-on: ubuntu-24.04
    permissions:
      actions: write
    steps:
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          file=${GITHUB_WORKFLOW_REF%%@*}
          gh api --method PUT "repos/$GITHUB_REPOSITORY/actions/workflows/${file##*/}/enable"

  prepare:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      pages: read
    outputs:
      site: ${{ steps.pages.outputs.base_url }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false # Cells can read the checkout.
      - uses: actions/configure-pages@v5
        id: pages
      - uses: actions/cache@v4
        id: binary
        with:
          path: tonight/bin
          key: knowngood-${{ vars.KNOWNGOOD_REVISION }}
      - name: Build knowngood
        if: steps.binary.outputs.cache-hit != 'true'
        env:
          SOURCE: ${{ vars.KNOWNGOOD_GIT }}
          REVISION: ${{ vars.KNOWNGOOD_REVISION }}
        # The runners will need this image's glibc, 2.36, or a newer one.
        run: |
          docker run --rm --volume "$PWD/tonight/bin:/out/bin" rust:1-bookworm \
            cargo install --locked --no-track --root /out --git "$SOURCE" --rev "$REVISION" knowngood
          sudo chown -R "$USER" tonight
      - uses: actions/cache@v4
        with:
          path: tonight/catalog.csv
          key: catalog-${{ github.run_id }}
          restore-keys: catalog-
      - name: Read new releases into the catalog
        id: catalog
        # A wheel that cannot be read tonight must not hold up the tests.
        continue-on-error: true
        run: |
          touch tonight/catalog.csv
          tonight/bin/knowngood catalog update --into tonight/catalog.csv
      - name: Bring in new releases, in one lock for every runner
        id: lock
        run: |
          install -D tonight/catalog.csv "${KNOWNGOOD_CACHE:-$HOME/.cache/knowngood}/catalog.csv"
          tonight/bin/knowngood plan --resolve --update
          if [ -f matrix.lock ]; then cp matrix.lock tonight; fi
      - uses: actions/upload-artifact@v4
        with:
          name: tonight
          path: tonight

  run:
    needs: prepare
    strategy:
      fail-fast: false
      matrix:
        gpu: ${{ fromJSON(vars.KNOWNGOOD_RUNNERS || '["a100", "h100"]') }}
    runs-on:
      - self-hosted
      - linux
      - ${{ matrix.gpu }}
    timeout-minutes: 360
    env:
      SITE: ${{ needs.prepare.outputs.site }}
      GPU: ${{ matrix.gpu }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false # Cells can read the checkout.
      - uses: actions/download-artifact@v5
        with:
          name: tonight
      - name: Run the cells that have changed
        id: run
        run: |
          chmod +x bin/knowngood
          # Any file in the checkout counts as an input of your own commands.
          rm -f catalog.csv
          bin/knowngood run --changed --require-gpu --budget 5h --cache-limit 30GB \
            --baseline "$SITE" ${REQUIRED:+--require-baseline} --out "runs/$GPU"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: run-${{ matrix.gpu }}
          path: runs
          overwrite: true

  publish:
    needs: [prepare, run]
    if: ${{ !cancelled() && needs.prepare.result == 'success' }}
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ needs.prepare.outputs.site }}
    env:
      SITE: ${{ needs.prepare.outputs.site }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: tonight
      - uses: actions/download-artifact@v5
        with:
          pattern: run-*
          path: runs
          merge-multiple: true
      # `merge` writes no site if it cannot read the previous one, so that no history is lost.
      - name: Merge the runs
        id: merge
        run: |
          chmod +x bin/knowngood
          install -D catalog.csv "${KNOWNGOOD_CACHE:-$HOME/.cache/knowngood}/catalog.csv"
          code=0
          bin/knowngood merge runs/*/results.json --baseline "$SITE" ${REQUIRED:+--require-baseline} --out site || code=$?
          echo "code=$code" >> "$GITHUB_OUTPUT"
          test -f site/index.html
      - name: Write the summary and the JUnit file
        id: summary
        run: |
          { bin/knowngood diff site --format markdown || true; echo; } >> "$GITHUB_STEP_SUMMARY"
          bin/knowngood report site --format markdown >> "$GITHUB_STEP_SUMMARY"
          bin/knowngood report site --format junit > junit.xml
      - uses: actions/upload-artifact@v4
        with:
          name: junit
          path: junit.xml
          overwrite: true
      - uses: actions/upload-pages-artifact@v4
        with:
          name: site-${{ github.run_attempt }}
          path: site
      - uses: actions/deploy-pages@v4
        with:
          artifact_name: site-${{ github.run_attempt }}
      - name: Fail a red night, now that it is published
        id: verdict
        env:
          CODE: ${{ steps.merge.outputs.code }}
        run: exit "$CODE"
