# name:        what a matrix calls it
# module:      what Python imports; set where the probe has a script for it (src/probe/scripts)
# cudnn_rule:  how the loaded cuDNN must relate to the one that it was built with
# install:     how a cell gets it; without this, only `run --here` can test it
- name: paddle
  title: Paddle
  also_called: [paddlepaddle, paddlepaddle-gpu]
  module: paddle
  # Paddle itself only warns (paddle/phi/backends/gpu/gpu_resources.cc).
  cudnn_rule: no-older-minor
  install:
    package: paddlepaddle-gpu
    # The public index has one build of each 2.x release. The rest are on Paddle's own.
    public_build: default
    majors_elsewhere: [3]
    needs:
      - { requirement: setuptools }
      - { requirement: "protobuf<3.21", before: "2.5" }
      - { requirement: "numpy<1.24", before: "2.5" }
- name: torch
  title: PyTorch
  also_called: [pytorch]
  module: torch
  # torch/backends/cudnn/__init__.py
  cudnn_rule: no-older-minor
- name: jax
  title: JAX
  module: jax
  # jax_plugins/cuda/__init__.py
  cudnn_rule: same-major
- name: cupy
  title: CuPy
  module: cupy
  cudnn_rule: same-major
- { name: tensorflow, title: TensorFlow, also_called: [tf], cudnn_rule: no-older-minor }
- { name: megengine, title: MegEngine, cudnn_rule: exact }
- { name: onnxruntime, title: ONNX Runtime, also_called: [onnxruntime-gpu], cudnn_rule: same-major }
- { name: paddleslim, title: PaddleSlim, cudnn_rule: no-older-minor }
- { name: paddle-inference, title: Paddle Inference, cudnn_rule: no-older-minor }
