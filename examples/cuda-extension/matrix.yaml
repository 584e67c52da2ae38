# Builds a Python extension with each cell's own nvcc, and tests it there.
version: 1
name: A CUDA extension
axes:
  cuda: [12.9, 13.0]
  python: [3.12]
packages: [pytest]
setup:
  - { name: build, tools: [nvcc], run: [sh, build.sh] }
workloads:
  - builtin
  - { name: host-tests, run: [pytest, -p, "no:cacheprovider", -k, not on_gpu] }
  - { name: gpu-tests, run: [pytest, -p, "no:cacheprovider", -k, on_gpu], gpu: true }
