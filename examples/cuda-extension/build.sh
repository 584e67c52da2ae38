#!/bin/sh
# Later commands import from $KNOWNGOOD_WORK/python.
set -eu
headers=$(python -c 'import sysconfig; print(sysconfig.get_paths()["include"])')
mkdir -p "$KNOWNGOOD_WORK/python"
nvcc --shared -Xcompiler -fPIC -cudart shared -arch=all-major -I "$headers" saxpy.cu -o "$KNOWNGOOD_WORK/python/saxpy.so"
