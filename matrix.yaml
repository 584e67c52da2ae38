# knowngood's own matrix. docs/reference/matrix.md describes every key.
version: 1
name: CUDA support matrix
catalog: true

# Each release as a plain install gives it, on the drivers that machines have.
axes:
  framework:
    - tensorflow last 6
    - jax last 6+cuda12
    - jax last 6+cuda13
    - onnxruntime last 8
    - cupy 14+cuda12x
    - cupy 14+cuda13x
  cuda: [as-installed]
  driver: &drivers [535, 550, 575, auto]
  packages: { torchvision: [], numpy: [] }

include:
  - { framework: torch last 12, cuda: as-installed, driver: *drivers, torchvision: match }

  # Releases that bring no libraries, with the ones that they were built for.
  - { framework: [cupy 12, cupy 13], cuda: 12.2, cudnn: 8.9.7, driver: *drivers }
  - { framework: [paddle 2.5, paddle 2.6.2], cuda: 11.8, cudnn: 8.9.7, driver: *drivers }
  - { framework: paddle 2.4, driver: &old-drivers [470, auto] }
  - framework: [paddle 1.7, paddle 1.8, paddle 2.0, paddle 2.1.0, paddle 2.2, paddle 2.3]
    os: glibc-2.28
    python: 3.7
    driver: *old-drivers
  - { framework: [paddleslim 2.6.0, paddle-inference 2.6.2, paddle-tensorrt 2.6.2], cudnn: 8.9.7 }
  - { framework: megengine 1.13.0, driver: *old-drivers }

  # Known caps: a release with the newest NumPy, and with the one that it needs.
  - { framework: torch 2.2, cuda: as-installed, numpy: [latest, 1.26] }
  - { framework: [paddle 2.5, paddle 2.6.1], cuda: 11.8, cudnn: 8.9.7, numpy: [latest, 1.26] }
  - { framework: 'tensorflow >=2.20, <2.23', cuda: as-installed, driver: [550, auto], numpy: 2.5 }

  # The cuDNN releases on each side of what a framework was built with, and the newest.
  - { framework: paddle 2.6.2, cuda: 11.8, cudnn: [8.5, 8.6], driver: [575, auto] }
  - { framework: torch 2.13, cuda: 13.0, cudnn: [9.19, 9.20, latest] }
  - { framework: tensorflow 2.21, cuda: 12.9, cudnn: [9.2, 9.3, latest] }
  - { framework: jax 0.10, cuda: 12.9, cudnn: [9.7, 9.8, latest] }
  - { framework: jax 0.11.0, cuda: [12.9, 13.0], cudnn: 9.20, driver: auto }
  - { framework: onnxruntime 1.26, cuda: 12.9, cudnn: [8.9.7, 9.0, latest] }

  # Without a framework: each CUDA major with the ends of its cuDNNs, and the drivers at its floor.
  - { cuda: 10.2, cudnn: 7.6.5, driver: *old-drivers, framework: none }
  - { cuda: 11.8, cudnn: [8.9.7, 9.10], driver: [470, 575, auto], framework: none }
  - { cuda: 12.0, cudnn: [8.9.7, latest], driver: [470, 525], framework: none }
  - { cuda: [12.9, 13.0], cudnn: 9.12, driver: [575, auto], framework: none }
  - { cuda: [13.0, 13.2], cudnn: latest, driver: [590, auto], framework: none }
  # A pair that has no build.
  - { cuda: 13.0, cudnn: 8.9.7, driver: 575, framework: none }
  # A machine on which one part of cuDNN has gone missing.
  - cuda: 13.0
    cudnn: 9.12
    framework: none
    stray: { name: no-engines, remove: [libcudnn_engines_precompiled.so*] }

profiles:
  default:
    where:
      - { cuda: 11.8, cudnn: 8.9.7, driver: [auto, 575], framework: [none, paddle 2.6.2] }
      - { cuda: [12.9, 13.0], cudnn: 9.12, driver: [auto, 575], framework: none }
      - { cuda: 13.0, cudnn: 8.9.7 }
  nightly: {}

expect:
  - where: { cuda: ">=13", driver: "<580" }
    cause: driver-too-old
    why: CUDA 13 needs driver 580 or newer.
  - where: { cuda: ">=12", driver: "<525" }
    cause: driver-too-old
    why: CUDA 12 needs driver 525 or newer.
  - where: { stray: no-engines }
    cause: library-missing
    why: cuDNN 9 passes its own version checks without its engines, and cannot work without them.
  - where: { framework: paddle 2.6, cudnn: "<8.6" }
    cause: cudnn-version-mismatch
    why: Paddle 2.6 was built with cuDNN 8.6. It only warns of an older one.
  - where: { framework: torch 2.13, cudnn: "<9.20" }
    cause: cudnn-version-mismatch
    why: PyTorch 2.13 was built with cuDNN 9.20.
  - where: { framework: tensorflow 2.21, cudnn: "<9.3" }
    cause: cudnn-version-mismatch
    why: TensorFlow 2.21 was built with cuDNN 9.3.
  - where: { framework: jax 0.10, cudnn: "<9.8" }
    cause: cudnn-version-mismatch
    why: JAX 0.10 was built with cuDNN 9.8.
  - where: { framework: onnxruntime 1.26, cudnn: "<9" }
    cause: cudnn-version-mismatch
    why: ONNX Runtime 1.26 was built with cuDNN 9.
  - where: { framework: torch 2.2, numpy: ">=2" }
    why: PyTorch 2.2 was built with NumPy 1, and cannot take the arrays of NumPy 2.
  - where: { framework: paddle, numpy: ">=2" }
    cause: wrong-result
    why: Paddle before 2.6.2 was built with NumPy 1, and misreads the arrays of NumPy 2.
  - where: { framework: [tensorflow 2.20, tensorflow 2.21, tensorflow 2.22], cuda: as-installed, numpy: "!=2.5" }
    cause: import-failed
    why: TensorFlow 2.20 to 2.22 do not import with NumPy 2.6, which a plain install gives them. Add numpy<2.6.
