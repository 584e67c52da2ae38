# knowngood's own matrix: about 4 GB of downloads. docs/matrix.md describes every key.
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

expect:
  - where: { cuda: 13.0, driver: "<580" }
    cause: driver-too-old
    why: CUDA 13 needs driver 580 or newer.
  - where: { stray: no-engines }
    cause: library-missing
    why: cuDNN 9 passes its own version checks without its engines, and cannot work without them.
