# The built-in frameworks. Each has a test script in src/probe/scripts, and its builds in
# framework-builds.csv or, if it has no row there, in the catalog of wheels. A comment with a path names the upstream file that the fact is from.
#
# name:           what a matrix calls it
# like:           an earlier framework whose package, builds, needs, search and rule it shares
# module:         what Python imports
# operations:     its built-in workloads; left out, pool-backward, batchnorm-backward and conv-step
# cudnn_rule:     how the loaded cuDNN must relate to the one that it was built with
# only_warns:     it goes on after a cuDNN that breaks the rule
# search:         where its releases look for cuDNN, in order: `loader`, an absolute folder, or one in site-packages
# binaries:       its native libraries in site-packages, for doctor; the first is the one that opens cuDNN
# package:        what is installed, with the extras that name NVIDIA's libraries
# add_on:         a package that runs on the same series of `package`; the matrix's version is the add-on's
# needs:          what it needs and does not declare
# toolkit:        the parts of CUDA that it opens beyond cudart, cuBLAS and NVRTC, and does not declare
# newest_python:  a limit that its needs set
# pins_what_it_was_built_with:  if a matrix leaves out `cuda` or `cudnn`, it gets what the wheel brings
# complete_majors:              the table has every release of these, and others are only on the vendor's own index
# has_unlisted_builds:          the table has only some builds of a release
# on_torch_index:               its other builds are on PyTorch's index, whose address uv knows
- name: paddle
  title: Paddle
  also_called: [paddlepaddle, paddlepaddle-gpu]
  module: paddle
  # paddle/phi/backends/gpu/gpu_resources.cc
  cudnn_rule: no-older-minor
  only_warns: true
  # paddle/fluid/platform/dynload/dynamic_loader.cc, and from 3.0 python/paddle/__init__.py
  search:
    - { before: "1.8.4", unversioned: true, places: [loader] }
    - from: "2.0"
      before: "2.2"
      unversioned: true
      places: [/usr/local/cuda/lib64, loader]
      # These releases have the flag, but read it from the environment only after this patch.
      folder_flag:
        variable: FLAGS_cudnn_dir
        file: paddle/fluid/__init__.py
        old: "'cudnn_deterministic',"
        new: "'cudnn_dir', 'cudnn_deterministic',"
    - { before: "3", unversioned: true, places: [loader, /usr/local/cuda/lib64] }
    - { places: [nvidia/cudnn/lib, loader, /usr/local/cuda/lib64] }
  binaries: [paddle/libs/libphi*.so, paddle/fluid/core_avx.so, paddle/*/libpaddle.so, paddle/fluid/core_avx.pyd, paddle/*/libpaddle.pyd]
  package: paddlepaddle-gpu
  complete_majors: [2]
  needs:
    - { requirement: setuptools }
    - { requirement: "protobuf<3.21", before: "2.5" }
    - { requirement: "numpy<1.24", before: "2.5" }
    # Its OpenCV needs a desktop's libraries.
    - { requirement: "opencv-python-headless<4.12", replaces: opencv-python, from: "1.8", before: "2" }
    - { requirement: "numpy<2", from: "2.5", before: "2.6.2" }
  toolkit: [cufft, curand, cusolver, cusparse]

- name: paddleslim
  title: PaddleSlim
  like: paddle
  module: paddleslim
  add_on: paddleslim
  needs:
    - { requirement: "setuptools<81" }
    - { requirement: pip }
    - { requirement: requests }
    - { requirement: six }
    # Its OpenCV was built for NumPy 1, and the one that it names needs a desktop's libGL.
    - { requirement: "numpy<2" }
    - { requirement: "opencv-python-headless<4.12", replaces: opencv-python }

- name: paddle-inference
  title: Paddle Inference
  like: paddle
  operations: [pool-forward, batchnorm-forward, conv-forward]

- name: paddle-tensorrt
  title: Paddle Inference with TensorRT
  like: paddle
  operations: [pool-forward, batchnorm-forward, conv-forward]
  newest_python: "3.10"
  needs:
    # What 2.6 was built with, and the last release for CUDA 11 whose wheel holds the libraries.
    - { requirement: "tensorrt==8.5.3.1", unless_named: true }

- name: megengine
  title: MegEngine
  module: megengine
  # dnn/src/cuda/handle.cpp
  cudnn_rule: exact
  # scripts/whl/manylinux2014/do_build_common.sh
  search:
    - { places: [megengine/core/lib, nvidia/cudnn/lib, loader] }
  binaries: [megengine/core/lib/libmegengine_shared.so, megengine/core/lib/megengine_shared.dll]
  package: megengine
  needs:
    - { requirement: mprop, source_only: true }
    - { requirement: "setuptools<81" }
    - { requirement: "numpy<2" }
    - { requirement: "opencv-python-headless<4.12", replaces: opencv-python }

- name: torch
  title: PyTorch
  also_called: [pytorch]
  module: torch
  # torch/backends/cudnn/__init__.py
  cudnn_rule: no-older-minor
  # The RPATH of libtorch_cuda.so
  search:
    - { places: [nvidia/cudnn/lib, torch/lib, loader] }
  binaries: [torch/lib/libtorch_cuda.so, torch/lib/torch_cuda.dll]
  package: torch
  pins_what_it_was_built_with: true
  on_torch_index: true
  needs:
    - { requirement: numpy, for_workloads: true }
    - { requirement: "numpy<2", before: "2.3" }

- name: tensorflow
  title: TensorFlow
  also_called: [tf]
  module: tensorflow
  # stream_executor/cuda/cudnn_version.cc
  cudnn_rule: no-older-minor
  # The RUNPATH of libtensorflow_framework.so
  search:
    - { before: "2.14", places: [loader] }
    - { places: [loader, nvidia/cudnn/lib] }
  binaries: [tensorflow/libtensorflow_framework.so.*, tensorflow/libtensorflow_cc.so.*, tensorflow/python/_pywrap_tensorflow_internal.pyd]
  package: tensorflow[and-cuda]
  needs:
    - { requirement: "numpy<2", before: "2.18" }
    - { requirement: "numpy<2.6", from: "2.20", before: "2.23" }
  toolkit: [cufft, curand, cusolver, cusparse]

- name: jax
  title: JAX
  module: jax
  # XLA has TensorFlow's check (xla/stream_executor/cuda/cuda_dnn.cc).
  cudnn_rule: no-older-minor
  # jax_plugins/cuda/__init__.py
  search:
    - { places: [nvidia/cudnn/lib, loader] }
  binaries: [jax_plugins/xla_cuda*/xla_cuda_plugin.so]
  package: jax[cuda{cuda.major}]

- name: onnxruntime
  title: ONNX Runtime
  also_called: [onnxruntime-gpu]
  module: onnxruntime
  operations: [pool-forward, batchnorm-forward, conv-forward]
  # docs/execution-providers/CUDA-ExecutionProvider.md
  cudnn_rule: same-major
  # It looks in site-packages only after a call of preload_dlls().
  search:
    - { places: [loader] }
  binaries: [onnxruntime/capi/libonnxruntime_providers_cuda.so, onnxruntime/capi/onnxruntime_providers_cuda.dll]
  package: onnxruntime-gpu[cuda,cudnn]
  has_unlisted_builds: true
  needs:
    # Builds the script's models.
    - { requirement: onnx, for_workloads: true }
    - { requirement: "numpy<2", before: "1.19" }
  toolkit: [cufft, curand]

- name: cupy
  title: CuPy
  module: cupy
  cudnn_rule: same-major
  # cupy/_environment.py; 14 has no cuDNN.
  search:
    - { before: "14", places: [loader] }
  package: cupy-cuda{cuda.major}x[ctk]
  toolkit: [cufft, curand, cusolver, cusparse]
