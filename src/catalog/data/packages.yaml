# The packages of the built-in catalog. `knowngood catalog update` reads their wheels as this file says, and
# wheels.csv holds what it found. A package that is not listed here has all of its binaries counted.
#
#   name             What `catalog` and `lookup` call it. A framework of the same name gives its aliases and cuDNN rule.
#   projects         Its names on an index, if not `name`.
#   role             `library` for what other packages pull in.
#
# How it is read:
#   series_numbers   How many numbers of a version name its series, if not two. The newest release of each is read.
#   every_release    Read every release, because other packages pin them one by one.
#   headers          Small files that state facts. `file` is a glob, and the other keys are regular expressions:
#                    `cpu` matches in a build without CUDA; the groups of `cuda` and `cudnn` are a version's numbers;
#                    each match of `sass` and `ptx` is one architecture, within the match of `list` if there is one.
#   count            Globs for the library whose GPU code is counted if no header lists architectures. The first
#                    that matches is used, and of its files the largest. An empty list means that it has no kernels.
#   may_be_plain_python     A release without any binary still uses the GPU, through what it requires.
#   library_for_each_cuda   Each file that `count` matches is a build, and the one for the framework's CUDA is loaded.
#
# How it is installed:
#   self_contained   It carries or pins its CUDA and cuDNN, and uses none of the machine's.
#   built_alongside  The package with whose every build it is published. Both must have the same CUDA release,
#   any_minor_from   or, from this release on, the same CUDA major.
#   only_if_named    It does not count against a machine when another package pulls it in.
#   oldest_gpu       It compiles kernels as it runs. From each release on, this is the oldest card that it serves.
#   oldest_cuda      For each CUDA major, the oldest release that it runs on, where that is older than its own.
#   extras           The extras that install NVIDIA's libraries.
#   front            The package is installed through the extras of a project called `name`.
#   overwritten_by   The project without CUDA that installs the same files.
#   note             What a user must know once it is installed with those extras.
#
# How it is tested:
#   check            Python that follows its import in a cell, where the import hides that its compiled part is unusable.

- name: torch
  every_release: true
  self_contained: true
  headers:
    - { file: torch/version.py, cpu: '(?m)^cuda\b.* = None', cuda: '(?m)^cuda\b.* = .(\d+)\.(\d+)' }
    - { file: torch/include/ATen/cuda/CUDAConfig.h, sass: 'code=sm_(\w+)', ptx: 'code=compute_(\w+)' }
    - { file: torch/include/caffe2/core/macros.h, cudnn: '"CUDNN_VERSION", "(\d+)\.(\d+)\.(\d+)' }
  count: [torch/lib/libtorch_cuda.so, torch/lib/torch_cuda.dll, torch/lib/libtorch.so]

- name: torchvision
  every_release: true
  built_alongside: torch
  # _check_cuda_version in torchvision/extension.py
  any_minor_from: "0.29"
  headers:
    - { file: torchvision/version.py, cpu: '\+cpu', cuda: '\+cu(\d+)(\d)' }
  count: ["torchvision/_C*.{so,pyd}"]
  check: |
    import torch, torchvision
    torchvision.ops.nms(torch.tensor([[0.0, 0.0, 1.0, 1.0]]), torch.ones(1), 0.5)

- name: torchaudio
  every_release: true
  built_alongside: torch
  # _check_cuda_version in torchaudio/_extension/utils.py
  any_minor_from: "2.11.1"
  headers:
    - { file: torchaudio/version.py, cpu: '\+cpu', cuda: '\+cu(\d+)(\d)' }
  count: ["torchaudio/lib/libtorchaudio.{so,pyd}", "torchaudio/*.{so,pyd}", "_torch_sox*.so"]

- name: triton
  role: library
  only_if_named: true
  # triton-lang/triton: issue 161, and pull request 5066
  oldest_gpu: { "0": "7.0", "3.3": "8.0" }
  headers:
    - { file: "triton/**/include/cuda.h", cuda: 'define CUDA_VERSION (\d\d)0(\d)0' }
  count: []

- name: tensorflow
  extras: [and-cuda]
  overwritten_by: tensorflow-cpu
  headers:
    # Here compute_80 stands for both machine code and PTX.
    - file: "tensorflow*/python/platform/build_info.py"
      cpu: 'is_cuda_build\W+False'
      sass: '\b(?:sm|compute)_(\d+)'
      ptx: '\bcompute_(\d+)'
    - file: "tensorflow*/include/**/cuda_config.h"
      cuda: 'TF_CUDA_VERSION "(?:64_)?(\d\d)\.?(\d)'
      cudnn: 'TF_CUDNN_VERSION "(?:64_)?(\d+)'
      list: 'define TF_CUDA_COMPUTE_CAPABILITIES .*'
      sass: '(\d+)'
    - { file: "tensorflow/include/**/cudnn_version.h", cudnn: 'CUDNN_MAJOR (\d+)\s+#define CUDNN_MINOR (\d+)' }
  count: ["tensorflow*/python/_pywrap_tensorflow_internal.{so,pyd}"]

- name: jax
  projects: [jax-cuda12-plugin, jax-cuda13-plugin]
  front:
    extras: { cuda: 12, cuda12: 12, cuda12-pip: 12, cuda12-local: 12, cuda13: 13, cuda13-local: 13 }
    with_libraries: cuda{cuda.major}
    without_libraries: cuda{cuda.major}-local
  extras: [with-cuda, cuda, cuda12, cuda12-pip, cuda13]
  oldest_cuda: ["12.1", "13.0"]
  count: ["*/_prng.so"]

- name: onnxruntime
  projects: [onnxruntime-gpu]
  overwritten_by: onnxruntime
  extras: [cuda, cudnn]
  oldest_cuda: ["11.4", "12.0", "13.0"]
  note: Call onnxruntime.preload_dlls() before you create a session, so that it finds NVIDIA's libraries.
  headers:
    - { file: onnxruntime/capi/build_and_package_info.py, cuda: 'cuda_version = .(\d+)\.(\d+)' }
  count: ["onnxruntime/capi/*onnxruntime_providers_cuda.{so,dll}"]

- name: cupy
  projects: [cupy-cuda102, cupy-cuda110, cupy-cuda111, cupy-cuda11x, cupy-cuda12x, cupy-cuda13x]
  series_numbers: 1
  extras: [ctk]
  oldest_cuda: ["11.2", "12.0", "13.0"]
  count: ["cupy/random/_generator_api.*.{so,pyd}", "cupy/cuda/thrust.*.{so,pyd}"]

- name: paddle
  projects: [paddlepaddle-gpu]
  overwritten_by: paddlepaddle
  headers:
    - file: "paddle/{version.py,version/__init__.py}"
      cuda: 'cuda_version\s*= .(\d+)\.(\d+)'
      cudnn: 'cudnn_version\s*= .(\d+)\.(\d+)\.(\d+)'
  count: ["paddle/libs/{libphi*.so,phi.dll}", "paddle/{base,fluid}/{libpaddle,core_avx}.{so,pyd}"]

- name: megengine
  self_contained: true
  count: ["megengine/core/lib/*megengine_shared.{so,dll}"]

- name: xformers
  series_numbers: 3
  may_be_plain_python: true
  every_release: true
  headers:
    - file: xformers/cpp_lib.json
      cuda: '"cuda": (\d\d)0(\d)'
      list: '"TORCH_CUDA_ARCH_LIST": "[^"]*'
      sass: '(\d+\.\d[af]?)'
      ptx: '(\d+\.\d[af]?)\+PTX'
  count: ["xformers/_C.{so,pyd}"]
  check: |
    import sys
    error = getattr(sys.modules.get("xformers._cpp_lib"), "_cpp_library_load_exception", None)
    if error and hasattr(error, "build_info"):
        raise error.__cause__ or error

- name: bitsandbytes
  library_for_each_cuda: true
  count: ["bitsandbytes/libbitsandbytes_cuda*[0-9].{so,dll}"]

- name: ctranslate2
  oldest_cuda: ["11.2", "12.0"]
  count: ["ctranslate2.libs/libctranslate2*", ctranslate2/ctranslate2.dll]

- name: vllm
  count: ["vllm/_C[._]*so"]

- name: cudnn
  projects: [nvidia-cudnn-cu11, nvidia-cudnn-cu12, nvidia-cudnn-cu13]
  role: library
  count: ["**/{libcudnn_cnn.so.9,cudnn_cnn64_9.dll}", "**/{libcudnn_ops_train.so.8,cudnn_ops_train64_8.dll}"]

- name: cublas
  projects: [nvidia-cublas-cu11, nvidia-cublas-cu12, nvidia-cublas]
  role: library
  count: ["**/{libcublas.so.*,cublas64_*.dll}"]

- name: cuda-runtime
  projects: [nvidia-cuda-runtime-cu11, nvidia-cuda-runtime-cu12, nvidia-cuda-runtime]
  role: library
  headers:
    - { file: "**/include/cuda_runtime_api.h", cuda: 'define CUDART_VERSION\s+(\d\d)0(\d)0' }
  count: []

- name: nccl
  projects: [nvidia-nccl-cu11, nvidia-nccl-cu12, nvidia-nccl-cu13]
  role: library
  # Only programs that use several GPUs run its kernels.
  only_if_named: true
  count: ["**/libnccl.so.*"]
