# Copy this to .github/workflows/. knowngood's docs/guide/nightly.md explains the commands.
#
# It reads new releases into the catalog and locks them, runs what has changed on each kind of GPU runner, merges the
# results, writes a step summary and a JUnit file, and publishes to Pages. Only then does it fail, if the night failed.
#
# Replace OWNER by the account that has knowngood's repository.
# In your repository's settings, set Pages to deploy from GitHub Actions, and add these variables:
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
      - uses: OWNER/knowngood@v0.1.0
        with:
          command: install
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
          mkdir -p tonight && touch tonight/catalog.csv
          knowngood catalog update --into tonight/catalog.csv
      - name: Bring in new releases, in one lock for every runner
        id: lock
        run: |
          install -D tonight/catalog.csv "${KNOWNGOOD_CACHE:-$HOME/.cache/knowngood}/catalog.csv"
          knowngood plan --resolve --update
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
      - uses: OWNER/knowngood@v0.1.0
        with:
          command: install
      - uses: actions/download-artifact@v5
        with:
          name: tonight
      - name: Run the cells that have changed
        id: run
        run: |
          # Any file in the checkout counts as an input of your own commands.
          rm -f catalog.csv
          knowngood run --changed --require-gpu --budget 5h --cache-limit 30GB \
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
      - uses: OWNER/knowngood@v0.1.0
        with:
          command: install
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
          install -D catalog.csv "${KNOWNGOOD_CACHE:-$HOME/.cache/knowngood}/catalog.csv"
          code=0
          knowngood merge runs/*/results.json --baseline "$SITE" ${REQUIRED:+--require-baseline} --out site || code=$?
          echo "code=$code" >> "$GITHUB_OUTPUT"
          test -f site/index.html
      - name: Write the summary and the JUnit file
        id: summary
        run: |
          { knowngood diff site --format markdown || true; echo; } >> "$GITHUB_STEP_SUMMARY"
          knowngood report site --format markdown >> "$GITHUB_STEP_SUMMARY"
          knowngood report site --format junit > junit.xml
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
