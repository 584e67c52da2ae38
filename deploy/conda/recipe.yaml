# Packs the program from a release archive, so that conda's users get the same build as everyone else.
# `.ci/release` runs it, with KNOWNGOOD_VERSION and the archive's path in KNOWNGOOD_ARCHIVE.
package:
  name: knowngood
  version: ${{ env.get("KNOWNGOOD_VERSION") }}

source:
  path: ${{ env.get("KNOWNGOOD_ARCHIVE") }}

build:
  dynamic_linking:
    binary_relocation: false
  script:
    interpreter: bash
    content:
      - if: win
        then: install -D knowngood.exe "$PREFIX/Library/bin/knowngood.exe"
        else: install -D knowngood "$PREFIX/bin/knowngood"

requirements:
  run:
    - if: linux
      then: __glibc >=2.17

tests:
  - script: knowngood lookup torch --gpu H100 --driver 580 --offline

about:
  summary: Runs CUDA × cuDNN × driver × framework combinations and publishes what works
  license: MIT OR Apache-2.0
  license_file: [LICENSE-MIT, LICENSE-APACHE]
