version: 1
name: Nightly
axes:
  cuda: [11.8, 12.9, 13.0]
  cudnn:
    - 8.9.7
    - 9.20
    - { name: patched, path: ./cudnn/lib }
  driver: [auto, 575]
  framework: [none, torch 2.9+cu130]
  python: [3.10]
  os: [glibc-2.28, "ubuntu:22.04", images/centos7, windows]
  gpu: [sm_80]
vars:
  numpy: [1.26, 2.2]
packages: ["numpy=={numpy}.*", "dist/*-cu{cuda.major}*.whl"]
env: { MY_FLAG: "1" }
exclude:
  - { cuda: ">=13", cudnn: "<9" }
include:
  - { cuda: 10.2, cudnn: 7.6.5, framework: paddle 2.1.0, python: 3.8, os: glibc-2.28 }
expect:
  - where: { cuda: 13.0, driver: 575 }
    cause: driver-too-old
    why: CUDA 13 needs driver 580.
workloads:
  - builtin
  - { name: smoke, run: [python, smoke.py], gpu: true, timeout: 5m, expect_output: OK, where: { framework: torch } }
profiles:
  default: { where: { framework: none } }
  nightly: {}
limits: { memory: 8GiB, processes: 512, warm_up: 2h }
history: 90d
