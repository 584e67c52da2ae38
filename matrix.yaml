# knowngood's own matrix. docs/matrix.md describes every key.
version: 1
name: CUDA support matrix

axes:
  cuda: [11.8, 12.9, 13.0]
  cudnn: [8.9.7, 9.12]
  driver: [auto, 575]
  framework: [none, paddle 2.6.2]

exclude:
  # A sound pair, left out for its 470 MB.
  - { cuda: 12.9, cudnn: 8.9.7 }
  # Paddle's CUDA 12 build is only on its own index.
  - { cuda: 12.9, framework: paddle }

include:
  # A machine on which one part of cuDNN has gone missing.
  - cuda: 13.0
    cudnn: 9.12
    stray: { name: no-engines, remove: [libcudnn_engines_precompiled.so*] }
  # Every other framework, for the nightly profile.
  - { framework: paddle 2.1.0, os: glibc-2.28, python: 3.8 }
  - { framework: [paddleslim 2.6.0, paddle-inference 2.6.2, paddle-tensorrt 2.6.2], cudnn: 8.9.7 }
  - { framework: megengine 1.13.0 }
  - { framework: torch 2.13, cuda: bundled, cudnn: bundled }
  - { framework: tensorflow 2.21, cuda: 12.9, cudnn: 9.12 }
  - { framework: [jax 0.11.0, onnxruntime 1.30], cuda: 13.0, cudnn: 9.12 }
  - { framework: cupy 14.2, cuda: 13.0 }

profiles:
  default: { where: { framework: [none, paddle 2.6.2] } }
  nightly: {}

expect:
  - where: { cuda: 13.0, driver: "<580" }
    cause: driver-too-old
    why: CUDA 13 needs driver 580 or newer.
  - where: { stray: no-engines }
    cause: library-missing
    why: cuDNN 9 passes its own version checks without its engines, and cannot work without them.
