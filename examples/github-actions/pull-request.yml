# Copy this to .github/workflows/, and replace OWNER by the account that has knowngood's repository.
# Neither job needs a GPU.
name: CUDA

on: pull_request

permissions:
  contents: read

jobs:
  # Do the locked packages suit the cards and the driver that we deploy on?
  requirements:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/knowngood@v0.1.0
        with:
          command: lookup
          file: uv.lock
          arguments: --gpu A100 --gpu H100 --driver 550

  # Does every combination of matrix.yaml install and load?
  matrix:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false # Cells can read the checkout.
      - uses: OWNER/knowngood@v0.1.0
        with:
          arguments: --no-gpu --locked
