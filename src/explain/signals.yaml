# The log messages that `explain` and `run` know. Each kind of message is a signal. "The stack"
# means the driver, the CUDA libraries and the framework, as opposed to the user's program.
# A stretch of a log belongs to the first signal that matches it, so particular messages stand
# before general ones. Each signal needs a sample in tests/fixtures/explain/samples.txt.
#
# weight:  fatal     names its cause. It is a `warning` (or `fallback`) where the line calls it one
#          fallback  the program gave up the GPU and went on; an error of the program's own outweighs it
#          warning   counts if a symptom follows, or nothing at all
#          hint      counts only if a symptom follows, and nothing better explains that
#          symptom   a failure on the GPU that fits many causes
#          error     an error of the program's own
#          unclear   a failure that does not show whether the stack or the program is to blame
#          noise     printed by healthy programs
#          progress  shows that the program survived what came before
#          fact      only gives values, and leaves the text to other signals too
# after:   the causes and signals of which this may be a mere consequence
# says:    one pattern a line. Case, spacing and line breaks do not matter
#          {a|b}             one of these words
#          {..}  {...}       up to 160 or 600 characters of anything
#          {slot}            what the slot's regular expression matches, case included
#          {fact}            a number that is this fact; {fact:slot} for another shape
# source:  who prints it
# framework, summary and fix are optional: the framework that prints it, and wording that replaces its cause's own
#
# roots_first ranks causes: if a log shows two equally well, the earlier is nearer the root.
# slots names the regular expressions that patterns use. facts.rs lists the facts.

roots_first:
  - system-abi-mismatch
  - cudnn-sublibrary-mismatch
  - driver-library-mismatch
  - driver-too-old
  - cpu-only-build
  - cudnn-version-mismatch
  - tensorrt-mismatch
  - cuda-version-mismatch
  - library-missing
  - arch-unsupported
  - ptx-unsupported
  - extension-mismatch
  - unrelated
  - out-of-memory
  - no-device

slots:
  number: '\d{1,8}(\.\d{1,6}){0,3}'
  number_or_none: '\d{0,8}'
  # Tells a toolkit library's version from cuDNN's, whose majors are still below 10.
  toolkit_number: '1\d(\.\d{1,4}){1,3}'
  major_minor: '\d{1,2} minor: \d'
  before_code: '[ :=]{0,3}[(\[]?'
  not_digit: '[^\d]'
  not_letter: '[^A-Za-z]'
  capital: '[A-Z]'
  not_success: '[A-RT-Z]|SUB|SER|SET'
  tuple: '\d{1,2}, ?\d{1,2}, ?\d{1,2}'
  quote: '[''"`]?'
  path: '[!-&(-~]{0,250}?'
  # A file of the stack, or one that cuDNN needs and does not ship.
  stack_file: 'lib(cuda|cudart|nvcuvid|nvidia-[a-z]{2,16}|(cudnn|cublas|cufft|curand|cusolver|cusparse|cupti|cutensor|cufile|nvrtc|nvJitLink|nvjitlink|nccl|nvinfer|nvonnxparser|nvparsers|nvcaffe_parser|myelin|nvToolsExt|nvvm|nvjpeg|npp|nvshmem|nvdla|cudla)[A-Za-z_-]{0,30})(-[0-9a-f]{8})?\.so(\.\d{1,3}){0,4}|(?i:(cudart|cudnn|cublas|cufft|curand|cusolver|cusparse|cupti|cutensor|nvrtc|nvjitlink|nvinfer|nvonnxparser|nvparsers|myelin|nvToolsExt|nvvm|nvcuda|nvml|zlibwapi)[\w.-]{0,36}?\.dll)'
  toolkit_file: 'lib(cudart|cublas|cufft|curand|cusolver|cusparse|cupti|nvrtc|nvJitLink|nccl)[A-Za-z]{0,2}\.so(\.\d{1,3}){0,4}|(?i:(cudart|cublas|cufft|curand|cusolver|cusparse|nvrtc|nvjitlink)[\w-]{0,16}\.dll)'
  major_file: 'libcu[a-z_]{3,34}\.so\.\d{1,2}'
  any_file: 'lib[\w+-]{1,40}\.so(\.\d{1,3}){0,4}'
  cudnn_part: 'libcudnn_[a-z_]{3,30}\.so(\.\d{1,3}){0,3}|cudnn_[a-z_]{3,30}64_\d{1,2}\.dll'
  driver_file: 'libcuda\.so(\.1)?|nvcuda\.dll'
  optional_file: '(lib)?(nvinfer|nvonnxparser|cupti)[\w.]{0,24}'
  runtime_file: 'libcudart\.so(\.\d{1,2}){0,2}|cudart64_\d{1,3}\.dll'
  toolkit_function: '(cuda|cublas|cufft|curand|cusolver|cusparse|cupti|nvrtc|nccl)[A-Z_]|__cuda|__nvJitLink'
  driver_function: '(cu|nvml)[A-Z]'
  symbol: '[\w@.]{1,500}'
  # The rest of an error's line, and of the next one if the first seems wrapped.
  message: '\s{0,3}?([^\n]{0,200}?|[^\n]{40,130}[^\n.!?''")]\n[^\n]{0,80}?)'
  gpu_word: '[\s''"(\[`](?i:cuda|cudnn|cublas|cufft|cusolver|cusparse|curand|nvrtc|nccl|nvml|nvcc|nvidia|gpu|tensorrt|ptx|dnn)'
  own_kind: 'Attribute|Type|Name|UnboundLocal|Key|Index|Value|Syntax|Indentation|Tab|ZeroDivision|FileNotFound|FileExists|IsADirectory|NotADirectory|Permission|ModuleNotFound|UnicodeDecode|UnicodeEncode|JSONDecode|Unpickling|Pickling|EOF|Recursion|Overflow|Assertion|HTTP|URL|SSL|Connection|Validation|UnidentifiedImage|Parser|InvalidArgument'

signals:
  # What healthy programs print.
  - id: tensorflow-chatter
    weight: noise
    says: |
      Unable to register {cuDNN|cuFFT|cuBLAS} factory: Attempting to register factory
      Could not find cuda drivers on your machine, GPU will not be used
      Could not load dynamic library '{optional_file}'; dlerror: {..}{cannot open shared object file|not found}
      Could not load dynamic library '{optional_file}'
      Cannot dlopen some TensorRT libraries
      Couldn't open CUDA library {optional_file}
    source: TensorFlow and XLA, stream_executor
  - id: optional-extension
    weight: noise
    says: |
      Failed to load image Python extension:{..}{cannot open shared object file|undefined symbol|Could not find module}
      {Failed to open|Plugin load|Could not find}{..}libnccl-{net|tuner|profiler}{..}cannot open shared object file
      Could not load library libcudnn_cnn_infer.so.8. Error: libnvrtc.so: cannot open{...}Applied workaround for CuDNN issue
      pip's dependency resolver does not currently take into account
      function 'cadam32bit_grad_fp32' not found
      object has no attribute 'cadam32bit_grad_fp32'
      AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'
      but TensorRT dynamic library is not found. Ignore this
    source: torchvision, NCCL, PyTorch, pip, bitsandbytes, protobuf and Paddle
  - id: advice
    weight: noise
    says: |
      Failure to initialize cublas may be due to OOM
      Possibly insufficient driver version
    source: XLA, stream_executor

  # The system's own libraries.
  - id: symbol-version
    weight: fatal
    cause: system-abi-mismatch
    says: |
      {library:any_file}: version {quote}{GLIBC|GLIBCXX|CXXABI|GCC|GOMP}_{number}{quote} not found
      version {quote}{GLIBC|GLIBCXX|CXXABI|GCC|GOMP}_{symbol}{quote} not found
      version {GLIBC|GLIBCXX|CXXABI|GCC}_{symbol} not defined in file {library:any_file}
      , version GLIBC{XX|}_
      , version CXXABI_
      wrong ELF class: ELFCLASS
      ELF file OS ABI invalid
      ELF load command {address/offset|alignment} not {properly aligned|page-aligned}
    source: glibc, the dynamic loader
  - id: windows-runtime
    weight: fatal
    cause: system-abi-mismatch
    says: |
      %1 is not a valid Win32 application
      %1 不是有效的 Win32 应用程序
      Could not find the DLL(s) '{msvcp|vcruntime}
      Microsoft Visual C++ Redistributable is not installed, this may lead to the DLL load failure{...}WinError 126
      0xC000007B
      -1073741701
      {not_digit}3221225595
    source: Windows, the loader; TensorFlow and PyTorch on import

  # Libraries that load and do not fit.
  - id: driver-symbol
    weight: fatal
    cause: driver-too-old
    says: |
      undefined symbol: {driver_function}
      {library:driver_file}: undefined symbol
    source: glibc, the dynamic loader
  - id: toolkit-symbol
    weight: fatal
    cause: cuda-version-mismatch
    says: |
      {undefined |}symbol{:|} {symbol}{,|} version {library:toolkit_file}
      {library:toolkit_file}: version {quote}{toolkit_file}{quote} not found
      {library:toolkit_file}: undefined symbol
      undefined symbol: {toolkit_function}
      WinError 127]{..}Error loading{...}{library:toolkit_file}" or one of its dependencies
      entry point {toolkit_function}{..}could not be located
    source: glibc and Windows, the loaders
  - id: cudnn-part-symbol
    weight: fatal
    cause: cudnn-sublibrary-mismatch
    says: |
      {library:cudnn_part}: undefined symbol
      {library:cudnn_part}: symbol {symbol}{,|} version libcudnn
      {library:cudnn_part}: version {quote}libcudnn
      WinError 127]{..}Error loading{...}{library:cudnn_part}" or one of its dependencies
      Could not load library {library:cudnn_part}. Error code 127
      Could not load symbol {symbol} from {library:cudnn_part}
      entry point{...}could not be located in the dynamic link library{..}{library:cudnn_part}
      无法定位程序输入点{...}{library:cudnn_part}
      Could not load symbol cudnn{symbol}. Error code 127
    source: cuDNN 8 and 9, and the loaders
  - id: cudnn-parts-differ
    weight: fatal
    cause: cudnn-sublibrary-mismatch
    says: |
      CUDNN_STATUS_{SUBLIBRARY_|}VERSION_MISMATCH
    source: cuDNN 8 and 9, cudnnGetErrorString
  - id: cudnn-symbol
    weight: fatal
    cause: cudnn-version-mismatch
    says: |
      undefined symbol: cudnn
      symbol cudnn{symbol}{,|} version {library:stack_file}
      {library:stack_file}: version {quote}libcudnn
      entry point cudnn{..}could not be located
      Check failed: f != nullptr could not find cudnn{symbol} in cudnn DSO
    source: cuDNN, TensorFlow and the loaders
  - id: tensorrt-symbol
    weight: fatal
    cause: tensorrt-mismatch
    says: |
      undefined symbol: {createInfer|getInferLib|createNvOnnx|getPluginRegistry|getBuilderPluginRegistry|_ZN8nvinfer1|_ZTIN8nvinfer1}
    source: glibc, the dynamic loader

  # Versions that a framework refuses or warns of.
  - id: torch-cudnn
    weight: fatal
    cause: cudnn-version-mismatch
    framework: torch
    says: |
      cuDNN version {incompatibility|mismatch}: PyTorch was compiled against ({cudnn_built:tuple}) but found runtime version ({cudnn_loaded:tuple})
      cuDNN version {incompatibility|mismatch}: PyTorch was compiled against {cudnn_built} but linked against {cudnn_loaded}
      cuDNN version incompatibility
    source: PyTorch, torch/backends/cudnn/__init__.py
  - id: xla-cudnn
    weight: fatal
    cause: cudnn-version-mismatch
    says: |
      Loaded runtime CuDNN library: {cudnn_loaded}{ (compatibility version |}{number_or_none}{)|} but source was compiled with{:|} {cudnn_built}
      Loaded cudnn library: {cudnn_loaded} but source was compiled against {cudnn_built}
    source: TensorFlow and JAX, XLA's cuda_dnn.cc
  - id: megengine-cudnn
    weight: fatal
    cause: cudnn-version-mismatch
    framework: megengine
    says: |
      cudnn version mismatch: compiled with {cudnn_built}; detected {cudnn_loaded} at runtime
      CUDNN_VERSION == cudnnGetVersion()
    source: MegEngine, dnn/src/cuda/handle.cpp
  - id: jax-cudnn
    weight: fallback
    cause: cudnn-version-mismatch
    framework: jax
    says: |
      Outdated cuDNN installation found. Version JAX was built against: {cudnn_built} Minimum supported: {cudnn_needed} Installed version: {cudnn_loaded}
      Found cuDNN version {cudnn_loaded}, but JAX was built against version {cudnn_built}
      Outdated cuDNN installation found
      cuDNN 9.10.0 had a binary backward-compatibility issue
      had an issue that caused some multi-GPU matmuls
    source: JAX, jax_plugins/cuda/__init__.py
  - id: paddle-majors
    weight: fatal
    cause: cudnn-version-mismatch
    framework: paddle
    says: |
      Paddle is compiled with CUDA{number}/cuDNN{cudnn_built}, but CUDA/cuDNN version in your machine is CUDA{number}/cuDNN{cudnn_loaded}
    source: Paddle, gpu_resources.cc
  - id: paddle-cudnn
    weight: warning
    cause: cudnn-version-mismatch
    framework: paddle
    says: |
      Paddle is compiled with CUDNN {cudnn_built}, but CUDNN version in your machine is {cudnn_loaded}
    source: Paddle, gpu_resources.cc
  - id: cudnn-refused
    weight: fatal
    cause: cudnn-version-mismatch
    says: |
      Cudnn version is too old
      cudnn version mismatch
      Mixed dnn version. The header is version {cudnn_built} while the library is version {cudnn_loaded}
    source: Paddle and Theano
  - id: cudnn-differs
    weight: hint
    cause: cudnn-version-mismatch
    says: |
      cuDNN lib{rary|} mismatch: linked-against version {cudnn_loaded} != compiled-against version {cudnn_built}
      TensorRT was linked against cuDNN {cudnn_built} but loaded cuDNN {cudnn_loaded}
    source: MXNet, src/base.cc; TensorRT
  - id: jax-cuda
    weight: fallback
    cause: cuda-version-mismatch
    framework: jax
    says: |
      Found CUDA version {cuda_loaded}, but JAX was built against version {cuda_built}
      Outdated CUDA installation found. Version JAX was built against: {cuda_built} Minimum supported: {number} Installed version: {cuda_loaded}
      Outdated {CUDA|cuBLAS|cuFFT|cuSOLVER|cuSPARSE|cuPTI} installation found
      Found {cuBLAS|cuFFT|cuSOLVER|cuSPARSE|cuPTI} version {number}, but JAX was built against
    source: JAX, jax_plugins/cuda/__init__.py
  - id: torch-cuda
    weight: fatal
    cause: cuda-version-mismatch
    framework: torch
    says: |
      The detected CUDA version ({cuda_loaded}) mismatches the version that was used to compile PyTorch ({cuda_built})
      Installed CUDA version {cuda_loaded} does not match the version torch was compiled with {cuda_built}
      Cuda extensions are being compiled with a version of Cuda that does not match the version used to compile Pytorch binaries. Pytorch binaries were compiled with Cuda {cuda_built}
      Cuda extensions are being compiled with a version of Cuda that does not match
    source: PyTorch, torch/utils/cpp_extension.py; DeepSpeed; Apex
  - id: torch-companion-cuda
    weight: fatal
    cause: cuda-version-mismatch
    fix: Install PyTorch and the packages that are built on it together, from one index, so that all are made for one CUDA.
    says: |
      were compiled with different CUDA {major |}versions. PyTorch has CUDA version{=|} {cuda_loaded} and {symbol} has CUDA version{=|} {cuda_built}.
      were compiled with different CUDA {major |}versions
    source: torchvision, torchaudio and the PyG extensions
  - id: cuda-refused
    weight: fatal
    cause: cuda-version-mismatch
    says: |
      NOT_SUPPORTED_INCOMPATIBLE_CUDART
      major version mismatch between cudart and nvrtc
      cuda library version is too low to run cublasLt
      Compiled against {cuDNN|cuBLAS} {toolkit_number} but running against
      FlashAttention{-3|} is only supported on CUDA {number} and above
      CUDA VERSION MISMATCH
      The asynchronous CUDA allocator requires CUDA >=
      {ERROR|NVJITLINK_ERROR_INTERNAL} {number_or_none} in nvvmAddNVVMContainerToProgram
      megcore compiled with cuda {cuda_built}, get {cuda_loaded} at runtime
    source: cuDNN, MegEngine, TensorRT (which calls cuBLAS cuDNN here), flash-attention, bitsandbytes, CTranslate2 and nvJitLink
  - id: myelin-cudnn
    weight: fatal
    cause: cudnn-version-mismatch
    says: |
      Compiled against cuDNN {cudnn_built} but running against cuDNN {cudnn_loaded}
    source: TensorRT, Myelin
  - id: cublas-differs
    weight: hint
    cause: cuda-version-mismatch
    says: |
      TensorRT was linked against cuBLAS{..}but loaded cuBLAS
    source: TensorRT
  - id: tensorrt-version
    weight: fatal
    cause: tensorrt-mismatch
    says: |
      engine plan file is not compatible with this version of TensorRT
      Version tag does not match
      Serialization assertion {stdVersionRead|safeVersionRead|plan->header.version|header.version}
      Requested TensorRT version{..}does not match
      Loaded TensorRT {number} but linked TensorFlow against TensorRT
      TensorRT version mismatch
      was serialized with {a different|an incompatible} version of TensorRT
      ABI version{..}Torch-TensorRT Runtime ABI
      TensorRT library is older than mgb compiled version
      MegBrain is compiled with TensorRT {number} but get
    source: TensorRT, Paddle, MegEngine, TF-TRT and Torch-TensorRT
  - id: tensorrt-other-card
    weight: fatal
    cause: tensorrt-mismatch
    summary: The engine was built for another GPU or system.
    fix: Build the engine again on the machine that runs it.
    says: |
      engine plan file is generated on an incompatible device, expecting compute {gpu_arch}
      Platform specific tag mismatch detected
    source: TensorRT

  # The driver.
  - id: driver-refused
    weight: fatal
    cause: driver-library-mismatch
    says: |
      CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
      cudaErrorSystemDriverMismatch
      unsupported display driver / cuda driver combination
      COMPAT_NOT_SUPPORTED_ON_DEVICE
      cudaErrorCompatNotSupportedOnDevice
      forward compatibility was attempted on non supported HW
    source: CUDA errors 803 and 804
  - id: kernel-module-differs
    weight: fatal
    cause: driver-library-mismatch
    says: |
      Driver/library version mismatch
      NVML_ERROR_LIB_RM_VERSION_MISMATCH
      NVMLError_LibRmVersionMismatch
      RM has detected an NVML/RM version mismatch
      API mismatch: the client{..}this kernel module has the version {driver}
      NVRM: API mismatch
      {CUDA error|CUDA runtime error|CUDA failure|cudaSuccess|CudaAPIError|failure with error}{before_code}{803|804}{not_digit}
    source: NVML and the kernel's driver
  - id: tensorflow-dso
    weight: fallback
    cause: driver-library-mismatch
    says: |
      kernel version {driver} does not match DSO version
    source: TensorFlow, cuda_diagnostics.cc
  - id: driver-insufficient
    weight: fatal
    cause: driver-too-old
    # The runtime gives error 35 where there is no driver at all.
    after: [no-driver]
    says: |
      NVIDIA driver on your system is too old (found version {driver_cuda})
      NVIDIA driver on your system is too old
      driver version is insufficient
      cudaErrorInsufficientDriver
      CUDA_ERROR_INSUFFICIENT_DRIVER
      cudaErrorCallRequiresNewerDriver
      CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER
      API call is not supported in the installed CUDA driver
      NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER
      {CUDA error|CUDA runtime error|CUDA failure|cudaSuccess|CudaAPIError|failure with error}{before_code}35{not_digit}
      cudaGetDeviceCount returned 35{not_digit}
      cuda driver too old
    source: CUDA errors 35 and 36; PyTorch, c10/cuda/CUDAFunctions.cpp; cuDNN; TensorRT
  - id: container-needs-driver
    weight: fatal
    cause: driver-too-old
    # An image asks for more than CUDA's own floor.
    fix: Install a driver for which `nvidia-smi` shows the image's CUDA version or a newer one, or use an image with an older CUDA.
    says: |
      unsatisfied condition: cuda >= {cuda_built}
      unsatisfied condition: {driver|brand}
    source: libnvidia-container, src/cli/dsl.c
  - id: image-wants-driver
    weight: warning
    cause: driver-too-old
    says: |
      container was built for NVIDIA Driver Release {number} or later, but version {driver} was detected and compatibility mode is UNAVAILABLE
    source: the entry point of NVIDIA's images
  - id: driver-below-toolkit
    weight: hint
    cause: driver-too-old
    says: |
      The NVIDIA driver's CUDA version is {driver_cuda} which is older than the {ptxas CUDA|PTX compiler} version
    source: XLA, nvptx_compiler.cc

  # Builds without CUDA.
  - id: torch-cpu
    weight: fatal
    cause: cpu-only-build
    framework: torch
    says: |
      Torch not compiled with CUDA enabled
      PyTorch is not linked with support for cuda devices
      Cannot {initialize|get default|access accelerator device without} CUDA{..}without ATen_cuda library
      module 'torch._C' has no attribute '_cuda_{setDevice|getDeviceCount|init|resetPeakMemoryStats|emptyCache}
      type torch.cuda.{symbol} not available
      Could not run 'aten::empty{_strided|.memory_format}' with arguments from the 'CUDA' backend
      {libc10_cuda|libtorch_cuda}.so: cannot open shared object file
    source: PyTorch, torch/cuda/__init__.py and c10
  - id: paddle-cpu
    weight: fatal
    cause: cpu-only-build
    framework: paddle
    says: |
      Cannot use GPU because you have installed CPU version PaddlePaddle
      {Paddle|PaddlePaddle} is not compiled with {CUDA|GPU}
      Cannot use CUDAPlace in CPU only version
      CUDAPlace is not supported{..}{WITH_GPU|CPU only|GPU support}
      Paddle can't use CUDA device since it's not compiled with CUDA
      Please compile with gpu to EnableGpu
      use_gpu cannot be set as true while you are using paddlepaddle cpu version
    source: Paddle, pybind and paddle/device; PaddleOCR and PaddleDetection
  - id: jax-cpu
    weight: fallback
    cause: cpu-only-build
    framework: jax
    says: |
      CUDA-enabled jaxlib is not installed
      module 'jaxlib.xla_extension' has no attribute 'GpuAllocatorConfig'
    source: JAX, xla_bridge.py
  - id: onnxruntime-cpu
    weight: fallback
    cause: cpu-only-build
    framework: onnxruntime
    fix: Uninstall `onnxruntime`, and install `onnxruntime-gpu` alone.
    says: |
      provider 'CUDAExecutionProvider' is not in available provider names
      CUDA execution provider is not enabled in this build
    source: ONNX Runtime, onnxruntime_inference_collection.py
  - id: built-without-gpu
    weight: fatal
    cause: cpu-only-build
    says: |
      {package was |is |was |}not compiled with {CUDA|GPU} support
      Not compiled with CUDA{ enabled|}{not_letter}
      Could not run 'torchvision::{symbol}' with arguments from the 'CUDA' backend
      implementation for device cuda:{number} not found
      Compile with USE_CUDA=1 to enable GPU usage
      Operator {symbol} is not implemented for GPU
      The library is compiled without CUDA support
      XGBoost version not compiled with GPU
      {GPU|CUDA} Tree Learner was not enabled in this build
      Cannot use GPU in CPU-only Caffe
      module 'faiss' has no attribute 'StandardGpuResources'
      Device API gpu is not enabled
      Please compile with CUDA enabled
    source: CTranslate2, torchvision, Detectron2, MMCV, MXNet, OpenCV, XGBoost, LightGBM, Caffe, Faiss and DGL
  - id: runs-without-gpu
    weight: fallback
    cause: cpu-only-build
    after: [no-device]
    says: |
      version of bitsandbytes was compiled without GPU support
      not compiled with GPU offload support
      DNN module was not built with CUDA backend
      GPU isn't used
    source: bitsandbytes, llama.cpp, OpenCV and Darknet

  # Code for the GPU.
  - id: no-kernel-image
    weight: fatal
    cause: arch-unsupported
    says: |
      no kernel image is available
      cudaErrorNoKernelImageForDevice
      CUDA_ERROR_NO_BINARY_FOR_GPU
      invalid device function
      cudaErrorInvalidDeviceFunction
      STATUS_{NOT_SUPPORTED_|}ARCH_MISMATCH
      {CUDA error|CUDA runtime error|CUDA failure|cudaSuccess|CudaAPIError|failure with error}{before_code}209{not_digit}
      implicit initialization on GPU:{number} failed. Status: device kernel image is invalid
    source: CUDA errors 98 and 209; cuDNN and cuBLAS
  - id: compiler-lacks-arch
    weight: fatal
    cause: arch-unsupported
    summary: The compiler does not know the architecture that it was asked to build for.
    fix: For a new GPU, use a newer CUDA toolkit and framework. If the toolkit has dropped the architecture, take it out of the build's list (such as TORCH_CUDA_ARCH_LIST) or use an older toolkit.
    says: |
      Unsupported gpu architecture 'compute_{gpu_arch}
      Value 'sm_{gpu_arch}{a|f|}' is not defined for option 'gpu-name'
      invalid value for --gpu-architecture
      Unknown CUDA arch ({gpu_arch}
      NVVM{..}-arch=compute_{gpu_arch} is an unsupported option
      No supported GPU compute capabilities found
      computeCapability not supported
    source: nvcc, ptxas, NVRTC, PyTorch, Numba and Triton
  - id: gpu-refused
    weight: fatal
    cause: arch-unsupported
    says: |
      GPU compute capability in your current machine is {gpu_arch}, which is not supported by Paddle
      FlashAttention only supports {Ampere|Turing|Hopper} GPUs or newer
      Expected is_sm{..}to be true, but got false
      which is too old to be supported by the triton GPU compiler
      only supported on GPUs with compute capability
      requires GPU compute capability >= {number},{ |}but received {gpu_arch}
      is not supported for the current GPU. Minimum capability: {number}. Current capability: {gpu_arch}
      requires .target sm_{number} or higher
      Unsupported SM: 0x
      Target GPU SM {gpu_arch} is not supported by this TensorRT release
      has no device code compatible with CUDA arch {gpu_arch}
      ggml was not compiled with any CUDA arch <= {gpu_arch}
      AWQ Gem{m|v} does not support for cuda arch
      GPU with compute capability {gpu_arch} is not supported
      FATAL: kernel{..}is for sm{..}but was built for sm
      Mismatched GPU Architecture{..}your current GPU is {gpu_arch}
      Mismatched GPU Architecture
      Unsupported GPU architecture
      is not compatible with devices with SM <
    source: Paddle, flash-attention, PyTorch, vLLM, ptxas, TensorRT, llama.cpp, CTranslate2, Numba and xFormers
  - id: gpu-ignored
    weight: fallback
    cause: arch-unsupported
    says: |
      Ignoring {visible |}gpu device{...}with Cuda compute capability {gpu_arch}. The minimum required
    source: TensorFlow, gpu_device.cc
  - id: gpu-not-in-build
    weight: warning
    cause: arch-unsupported
    says: |
      with CUDA capability sm_{gpu_arch} is not compatible with the current PyTorch installation
      which is of cuda capability {gpu_arch}. PyTorch no longer supports this GPU
      which is of compute capability (CC) {gpu_arch}. The following list shows
      requires CUDA_VERSION >= {number} {for optimal performance|to work properly}
      GPU architecture in your current machine is{..}which is not compatible with Paddle installation
    source: PyTorch, torch/cuda/__init__.py; Paddle, gpu_resources.cc
  - id: gpu-depends-on-ptx
    weight: hint
    cause: arch-unsupported
    says: |
      was not built with CUDA kernel binaries compatible with compute capability {gpu_arch}
      which is of cuda capability {gpu_arch}. Minimum and Maximum cuda capability
      is not a recognized processor for this target
    source: TensorFlow, gpu_device.cc; PyTorch; LLVM
  - id: ptx-too-new
    weight: fatal
    cause: ptx-unsupported
    says: |
      CUDA_ERROR_UNSUPPORTED_PTX_VERSION
      cudaErrorUnsupportedPtxVersion
      PTX was compiled with an unsupported toolchain
      Unsupported .version {number}; current version is
      Loaded PTX assembler is too old
      {CUDA error|CUDA runtime error|CUDA failure|cudaSuccess|CudaAPIError|failure with error}{before_code}222{not_digit}
      ptxas too old. Falling back to the driver
    source: CUDA error 222; ptxas; XLA
  - id: ptx-refused
    weight: fatal
    cause: ptx-unsupported
    after: [arch-unsupported, gpu-depends-on-ptx]
    says: |
      CUDA_ERROR_INVALID_PTX
      cudaErrorInvalidPtx
      a PTX JIT compilation failed
      JIT_COMPILER_NOT_FOUND
      cudaErrorJitCompilerNotFound
      PTX JIT compiler library not found
      PTX .version {number} does not support .target
    source: CUDA errors 218 and 221; ptxas

  # No GPU. Frameworks say so after most faults of the driver, too.
  - id: no-driver
    weight: fallback
    cause: no-device
    says: |
      kernel driver does not appear to be running on this host
      no NVIDIA GPU device is present
      The NVIDIA Driver was not detected
    source: TensorFlow, cuda_diagnostics.cc; the entry point of NVIDIA's images
  - id: no-device-so-cpu
    weight: fallback
    cause: no-device
    after: &driver_faults [driver-library-mismatch, driver-too-old, cpu-only-build, stub-driver]
    says: |
      failed call to cuInit:{..}{CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected|UNKNOWN ERROR (303)|UNKNOWN ERROR (100)}
      failed call to cuInit:{..}CUDA_ERROR_NO_DEVICE
      Could not load dynamic library '{driver_file}'; dlerror: {..}{cannot open shared object file|not found}
      ggml_cuda_init: failed to initialize CUDA: no CUDA-capable device is detected
      CUDA backend failed to initialize:{..}{No visible GPU devices|CUDA_ERROR_NO_DEVICE}
      You are using GPU version Paddle{Paddle|}, but {your CUDA device is not set properly|there is no GPU detected}
      Failed to load CUDA driver library, MegEngine works under CPU mode now
    source: TensorFlow, cuda_driver.cc; llama.cpp; JAX; Paddle; MegEngine
  - id: no-visible-device
    weight: fatal
    cause: no-device
    after: *driver_faults
    says: |
      no CUDA-capable device
      No CUDA GPUs are available
      CUDA-capable device{(s) is/are|s are} busy or unavailable
    source: CUDA errors 46 and 100; PyTorch, c10/cuda/CUDAFunctions.cpp
  - id: no-device
    weight: fatal
    cause: no-device
    after: *driver_faults
    says: |
      CUDA_ERROR_NO_DEVICE
      cudaErrorNoDevice
      cudaErrorDevicesUnavailable
      CUDA_ERROR_DEVICE_UNAVAILABLE
      {CUDA error|CUDA runtime error|CUDA failure|cudaSuccess|CudaAPIError|failure with error}{before_code}100{not_digit}
      Found no NVIDIA driver on your system
      Cannot use GPU because there is no GPU detected
      No visible GPU devices
      CUDA driver library cannot be found
      ProcessGroupNCCL is only supported with GPUs, no GPUs found
    source: CUDA, PyTorch, Paddle, XLA and Numba
  - id: driver-unreachable
    weight: fatal
    cause: no-device
    after: *driver_faults
    says: |
      couldn't communicate with the NVIDIA driver
      No devices were found
      Unable to determine the device handle for GPU
      GPU has fallen off the bus
      NVML_ERROR_{DRIVER_NOT_LOADED|GPU_IS_LOST}
      NVMLError_DriverNotLoaded
      {NVML|nvml error}: Driver Not Loaded
      Failed to initialize NVML: {Unknown Error|Insufficient Permissions|GPU access blocked by the operating system}
      WSL environment detected but no adapters were found
    source: NVML, nvidia-smi, the kernel's driver and WSL
  - id: engine-without-gpus
    weight: fatal
    cause: no-device
    summary: The container engine cannot hand out GPUs.
    fix: Install the NVIDIA Container Toolkit, run `sudo nvidia-ctk runtime configure --runtime=docker`, and restart the engine.
    says: |
      could not select device driver{..}with capabilities
      unknown {or invalid runtime name:|runtime specified} nvidia
      unresolvable CDI devices nvidia.com
      failed to discover GPU vendor from CDI
      nvidia-container-{runtime|runtime-hook|toolkit}": executable file not found
      nvidia-container-runtime: no such file or directory
    source: Docker and Podman
  - id: container-hook
    weight: fatal
    cause: no-device
    summary: The NVIDIA Container Toolkit could not give the container a GPU.
    fix: Check that `nvidia-smi` works on the host, and then `nvidia-container-cli -k -d /dev/tty info`.
    after: [driver-library-mismatch, driver-too-old, library-missing]
    says: |
      nvidia-container-cli: {initialization|device|detection|mount|container|ldcache} error
    source: libnvidia-container
  - id: fabric-not-ready
    weight: fatal
    cause: no-device
    summary: The GPUs are not ready (error 802).
    fix: On a machine with NVSwitches, start nvidia-fabricmanager, in the same version as the driver.
    says: |
      CUDA_ERROR_SYSTEM_NOT_READY
      cudaErrorSystemNotReady
      system not yet initialized
    source: CUDA error 802
  - id: no-such-ordinal
    weight: fatal
    cause: no-device
    after: *driver_faults
    summary: The program asked for a GPU that it cannot see.
    fix: Ask for a lower device number or fewer processes. Numbers start at 0 and count only the GPUs in CUDA_VISIBLE_DEVICES.
    says: |
      invalid device ordinal
      Invalid CUDAPlace({number}), must inside
    source: CUDA error 101; Paddle

  # Libraries that do not load.
  - id: stub-driver
    weight: fatal
    cause: library-missing
    summary: The toolkit's stub was loaded in place of the driver's libcuda.
    fix: Take the toolkit's `stubs` folder off the library path, and make sure that the driver is installed.
    says: |
      CUDA_ERROR_STUB_LIBRARY
      cudaErrorStubLibrary
      CUDA driver is a stub library
    source: CUDA error 34
  - id: tensorflow-runtime
    weight: hint
    cause: library-missing
    says: |
      Could not load dynamic library '{library:runtime_file}'; dlerror: {..}{cannot open shared object file|not found}
    source: TensorFlow, dso_loader.cc; it prints this on every machine without CUDA
  - id: tensorflow-library
    weight: fallback
    cause: library-missing
    after: [no-device, system-abi-mismatch, cuda-version-mismatch]
    says: |
      Could not {load dynamic|dlopen} library '{library:stack_file}'; dlerror: {..}{cannot open shared object file|not found}
      Could not {load dynamic|dlopen} library '{library:stack_file}'
      Couldn't open CUDA library {library:stack_file}
      Cannot dlopen some GPU libraries
    source: TensorFlow, dso_loader.cc and gpu_device.cc
  - id: onnxruntime-provider
    weight: fallback
    cause: library-missing
    after: [system-abi-mismatch, cuda-version-mismatch, cudnn-version-mismatch, cudnn-sublibrary-mismatch, tensorrt-mismatch]
    says: |
      Failed to load library{..}libonnxruntime_providers_{cuda|tensorrt}.so with error: {library:stack_file}: cannot open shared object file
      onnxruntime_providers_{cuda|tensorrt}.dll" which depends on "{library:stack_file}" which is missing
      LoadLibrary failed with error 126{...}onnxruntime_providers_{cuda|tensorrt}.dll
      Failed to create CUDAExecutionProvider. Require cuDNN
      ProviderSharedLibrary::Ensure] Failed to load library, error code: 126
    source: ONNX Runtime, provider_bridge_ort.cc and onnxruntime_pybind_state.cc
  - id: jax-library
    weight: fallback
    cause: library-missing
    after: [no-device, system-abi-mismatch, cuda-version-mismatch]
    says: |
      Unable to load {CUDA|cuDNN|cuBLAS|cuFFT|cuSOLVER|cuSPARSE|cuPTI}. Is it installed?
      The {cuDNN|cuBLAS|cuFFT|cuSOLVER|cuSPARSE|cuPTI} library was not found
    source: JAX, jax_plugins/cuda/__init__.py
  - id: library-not-found
    weight: fatal
    cause: library-missing
    says: |
      {library:stack_file}: cannot open shared object file
      {library:stack_file}: {file too short|invalid ELF header}
      Unable to load any of{..}{library:major_file},
      Unable to load any of {not_letter}{library:stack_file}
      Could not {locate|find} {quote}{library:stack_file}
      Could not load library {library:stack_file}. Error code {126|193}
      Could not load library: {library:stack_file}
      Could not load library libcudnn{..}Error: {library:any_file}: cannot open shared object file
      Library {library:stack_file} is not found or cannot be loaded
      third-party dynamic library ({path}{library:stack_file}{..}is not configured correctly
      {Failed to find|Failed to load|Unable to load|Unable to open} {dynamic |shared |}library{:|} {quote}{library:stack_file}
      Could not find module '{..}{library:stack_file}'
      WinError 126]{..}Error loading{...}{library:stack_file}" or one of its dependencies
      {library:stack_file} {was |}not found
      {library:stack_file} => not found
      {library:stack_file} is missing
      找不到 {library:stack_file}
      Library {library:stack_file} (which is needed by{..}not found
      failed to open {library:stack_file}
      {library:stack_file} cannot found
    source: the loaders of glibc, Windows and Wine; cuDNN, CTranslate2, Paddle, TensorRT, NVRTC, Triton and ctypes
  - id: unnamed-library
    weight: fatal
    cause: library-missing
    says: |
      Cannot load cudnn shared library
      Load tensorrt api {symbol} failed
      TensorRT is needed, but TensorRT dynamic library is not found
      RUNTIME_PREREQUISITE_MISSING
      NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE
      NVRTC_ERROR_BUILTIN_OPERATION_FAILURE
      .so.*[0-9] not found in the system path
      libNVVM cannot be found
      Could not find {module '|}nvvm.dll
      Missing libdevice file
      libdevice not found at
      libdevice is required by this HLO module but was not found
      No PTX compilation provider is available
      Couldn't find a suitable version of ptxas
      NVML Shared Library Not Found
      DynamicLibNotFoundError
      WinError 126]{..}Error loading{...}{caffe2_nvrtc|c10_cuda|torch_cuda}.dll
      cannot find -l{cudnn|cudart|cublas|cuda|nvinfer}
      Could not find the bitsandbytes CUDA binary
    source: Paddle, cuDNN, NVRTC, PyTorch, Numba, XLA, NVML and cuda-pathfinder
  - id: dll-not-found
    weight: fatal
    cause: library-missing
    summary: Windows could not find a DLL that the program needs (0xC0000135), and does not say which.
    fix: Run `knowngood doctor PROGRAM` to see which DLL it is, and put that one's folder on PATH.
    says: |
      0xC0000135
      -1073741515
      {not_digit}3221225781
      STATUS_DLL_NOT_FOUND
    source: Windows, ntstatus.h

  # Memory.
  - id: allocation-retried
    weight: warning
    cause: out-of-memory
    says: |
      failed to allocate {..}from device: CUDA_ERROR_OUT_OF_MEMORY{: out of memory|}
    source: TensorFlow, cuda_driver.cc
  - id: memory-short
    weight: hint
    cause: out-of-memory
    says: |
      ran out of memory trying to allocate{..}The caller indicates that this is not a failure
      Skipping tactic {..}due to {oom|insufficient memory}
      Some tactics do not have sufficient workspace memory
    source: TensorFlow, bfc_allocator.cc; TensorRT
  - id: host-memory
    weight: fatal
    cause: out-of-memory
    summary: The machine's own memory ran out, not the GPU's.
    fix: Use a smaller batch or fewer worker processes, or give the machine more memory or a larger page file.
    says: |
      DefaultCPUAllocator: {can't allocate|not enough} memory
      paging file is too small
      页面文件太小
      Out of memory: Killed process
      .dll. Error code 1455
    source: PyTorch, Windows, Linux and Kubernetes
  - id: out-of-memory
    weight: fatal
    cause: out-of-memory
    # After a failed assertion, cuBLAS cannot even allocate its handle.
    after: [device-assertion]
    says: |
      CUDA {error: |failed with error |}out of memory
      CUDA_ERROR_OUT_OF_MEMORY
      cudaErrorMemoryAllocation
      {CUDA|MemAlloc}{..}{:|(|)|'|error|failed} out of memory
      Out of memory {error on GPU|allocating|while trying to allocate}
      OOM when allocating tensor
      ran out of memory trying to allocate
      RESOURCE_EXHAUSTED: {Out of memory|Failed to allocate|OOM}
      ResourceExhaustedError{..}failed to allocate memory
      STATUS_ALLOC_FAILED
      DEVICE_ALLOCATION_FAILED
      Failed to allocate memory for requested buffer of size
      Error Code 2: OutOfMemory
      Dst tensor is not initialized
      No available memory for the cache blocks
      Free memory on device{..}is less than desired GPU memory utilization
      failed to allocate CUDA{number} buffer
      {CUDA error|CUDA runtime error|CUDA failure|cudaSuccess|CudaAPIError|failure with error}{before_code}2{not_digit}
      Insufficient GPU memory to allocation
      enforce allocating <= available failed
      is smaller than requested bytes of
      Cannot malloc {number} MB GPU memory
    source: CUDA error 2; PyTorch, Paddle, TensorFlow, XLA, CuPy, MegEngine, ONNX Runtime, TensorRT, cuDNN, vLLM and llama.cpp

  # The program's own faults, also those that surface as CUDA or cuDNN errors.
  - id: device-assertion
    weight: fatal
    cause: unrelated
    summary: A kernel's own check of its data failed; the CUDA and cuDNN errors after it are consequences.
    fix: Look for a label or an index that is out of range. Running on the CPU, or with CUDA_LAUNCH_BLOCKING=1, shows the line.
    says: |
      thread: [{number},{number},{number}] Assertion
      .cu{h|}:{number} Assertion `
      .h:{number} Assertion `{..}` failed. {The value of|Id should|Variable value|The index}
      device-side assert triggered
      cudaErrorAssert
      CUDA_ERROR_ASSERT
    source: CUDA error 710; the kernels of PyTorch and Paddle
  - id: forked
    weight: fatal
    cause: unrelated
    summary: A process was forked after CUDA had started.
    fix: Start worker processes with `spawn`, or before the first use of the GPU.
    says: |
      Cannot re-initialize CUDA in forked subprocess
      CUDA initialized before forking
    source: PyTorch and Numba
  - id: bad-tensors
    weight: fatal
    cause: unrelated
    summary: The program gave an operation data that it cannot take.
    fix: Check the shapes, types and devices of the tensors at the failing line; an empty batch is a common one.
    says: |
      Expected all tensors to be on the same device
      Input type ({..}) and {weight|bias} type ({..}) should be the same
      Expected object of {backend|device type|type|scalar type} {..} but {got|found}
      can't convert {cuda:|CUDA}{..}tensor to numpy
      shapes cannot be multiplied
      size mismatch{ for |, m1|, got}
      must match the size of tensor
      Sizes of tensors must match
      is invalid for input of size
      Given groups={number}, weight of size
      expected scalar type {symbol} but found
      must have the same dtype
      stack expects each tensor to be equal size
      Expected more than 1 value per channel when training
      Output size is too small
      Kernel size can't be greater than actual input size
      Incompatible shapes: [
      Input to reshape is a tensor with
      which is outside the valid range of
      logits and labels must
      Broadcast dimension mismatch
      could not {set cudnn tensor descriptor|convert BatchDescriptor}{..}spatial: 0
      Got invalid dimensions for input
      Unexpected input data type. Actual
      cudnn RNN backward can only be called in training mode
      {BatchDescriptor|batch_descriptor:} {not_letter}count: 0{not_digit}
      cuDNN launch failure : input shape ([0,
    source: PyTorch, TensorFlow, Paddle and ONNX Runtime
  - id: extension-for-other-torch
    weight: error
    cause: extension-mismatch
    says: |
      undefined symbol: _Z{N|NK|TIN|TVN}{2at|3c10|5torch|6caffe2|10tensorflow|3tsl|4absl|6paddle|3phi}
      operator torchvision::nms does not exist
      Could not run 'torchvision::{symbol}' with arguments from the 'CPU' backend
      Couldn't load custom C++ ops
      libtorch_cuda_{cu|cpp}.so: cannot open shared object file
    source: glibc, the dynamic loader; torchvision

  - id: name-not-imported
    weight: error
    cause: unrelated
    # A module whose library did not load is left without its names.
    after: [system-abi-mismatch, library-not-found, dll-failed]
    says: |
      ImportError: cannot import name
      NameError: name '{libpaddle|core}' is not defined
    source: Python
  - id: api-misused
    weight: error
    cause: unrelated
    # These are the program's own even where they name something of CUDA's.
    says: |
      TypeError: {..}{got an unexpected keyword argument|required positional argument|is not JSON serializable}
      SyntaxError:
      Error: This ORT build has{..}you are required to explicitly set the providers parameter
    source: Python and ONNX Runtime

  # Failures that fit many causes, the most telling first.
  - id: cudnn-part-not-loaded
    weight: symptom
    after: [library-missing, cudnn-sublibrary-mismatch, system-abi-mismatch, cuda-version-mismatch]
    summary: A part of cuDNN did not load. The log cannot tell a missing file from mixed releases.
    fix: Run `knowngood doctor`, which shows every part of cuDNN and where it comes from.
    says: |
      SUBLIBRARY_LOADING_FAILED
      Invalid handle. Cannot load symbol
      Please make sure {stack_file} is in your library path
      Please make sure it is in your library path
    source: cuDNN 8 and 9
  - id: engine-not-loaded
    weight: symptom
    after: [tensorrt-mismatch]
    summary: The engine did not load. It may be damaged, of another TensorRT, or short of a plugin.
    fix: Build the engine again with the TensorRT that runs it, and load its plugins first.
    says: |
      Magic tag does not match
      Engine deserialization failed
      Deserialize the cuda engine failed
      getPluginCreator could not find plugin
      object has no attribute 'create_execution_context'
    source: TensorRT
  - id: dll-failed
    weight: symptom
    after: [system-abi-mismatch, library-missing, cuda-version-mismatch, cudnn-sublibrary-mismatch]
    summary: A DLL did not load, and the log does not say which file is missing or wrong.
    fix: Run `knowngood doctor`, which follows each DLL's needs.
    says: |
      DLL load failed
      [WinError {126|127|182|1114}]
      (or one of its dependencies)
      0xC0000139
      -1073741511
      {not_digit}3221225785
    source: Windows, the loader
  - id: gpu-given-up
    weight: fallback
    after: &gpu_lost [driver-library-mismatch, driver-too-old, cpu-only-build, library-missing, no-device, gpu-ignored, jax-cuda, jax-cudnn, system-abi-mismatch]
    summary: &no_reason The program could not use a GPU, and the log does not say why.
    fix: &ask_doctor Run `knowngood doctor`, which tells a missing GPU, an old driver and a build without CUDA apart.
    says: |
      CUDA unknown error - this may be due to
      CUDA driver initialization failed
      failed call to cuInit: CUDA_ERROR_{symbol}
      failed call to cuInit
      No GPU/TPU found
      no usable GPU found
      Failed to create {CUDA|Tensorrt}ExecutionProvider
      Unable to initialize backend {'cuda'|'gpu'}
    source: PyTorch, TensorFlow, JAX, llama.cpp and ONNX Runtime
  - id: wants-gpu
    weight: symptom
    after: *gpu_lost
    summary: *no_reason
    fix: *ask_doctor
    says: |
      torch.cuda.is_available() is False
      assert torch.cuda.is_available()
      Torch is not able to use GPU
      GPU device not found
      No supported gpu backend found
      {gpus|devices|('GPU')}[0]{..}IndexError
      not implemented for 'Half'
      Cannot assign a device for operation
      No OpKernel was registered to support Op 'Cudnn
      CUDA Setup failed despite GPU being available
      NameError: name '_C' is not defined
      only supports NHWC on device type CPU
      cudaGetErrorString symbol not found
    source: PyTorch, TensorFlow, bitsandbytes and their users
  - id: library-status
    weight: symptom
    after:
      - system-abi-mismatch
      - cudnn-sublibrary-mismatch
      - driver-library-mismatch
      - driver-too-old
      - cudnn-version-mismatch
      - tensorrt-mismatch
      - cuda-version-mismatch
      - tensorflow-library
      - library-not-found
      - arch-unsupported
      - ptx-unsupported
      - out-of-memory
    summary: A CUDA library failed with a status that fits many causes.
    says: |
      {CUDNN|CUBLAS|CUSOLVER|CUSPARSE|CURAND}_STATUS_{not_success}
      CUFFT_{INTERNAL_ERROR|EXEC_FAILED|SETUP_FAILED}
      Failed to get convolution algorithm
      DNN library {initialization failed|is not found}
      Fail to find the dnn implementation
      Unable to find a valid cuDNN algorithm
      was unable to find an engine to execute this computation
      Blas {GEMM|SGEMM|xGEMM|xGEMMBatched} launch failed
      Error Code 1: {Cudnn|Cublas|Cuda Runtime|Cuda Driver|Myelin|Cask}
      {Cudnn|Cublas|Cuda} Error in
      device kernel image is invalid
      named symbol not found
      No algorithm worked
    source: cuDNN, cuBLAS and the rest; TensorFlow, PyTorch and TensorRT
  - id: gpu-error
    weight: symptom
    after: [cudnn-version-mismatch, cuda-version-mismatch, arch-unsupported, driver-library-mismatch, driver-too-old, cpu-only-build, tensorflow-library, onnxruntime-provider, jax-library, library-not-found, no-device, system-abi-mismatch, allocation-retried]
    says: |
      CUDA_ERROR_
      cudaError{capital}
      CUDA {runtime |}error{ (|(|:}
      illegal memory access
      unspecified launch failure
      failed to load cuda func
      NCCL error
      Error:{message}{gpu_word}
      Exception:{message}{gpu_word}
    source: CUDA, MegEngine, NCCL, and any error that speaks of the GPU
  - id: tensorrt-error
    weight: symptom
    after: [tensorrt-mismatch]
    says: |
      [TRT] [E]
      [E] [TRT]
      [TensorRT] ERROR
    source: TensorRT's loggers

  # Ordinary errors, once those that speak of the GPU are taken.
  - id: other-library
    weight: error
    cause: unrelated
    summary: A library that is no part of the CUDA stack is missing.
    fix: Install the system package that holds it.
    says: |
      lib{GL|EGL|glib|gthread|SM|X11|Xext|Xrender|xcb|sndfile|ssl|crypto|python|ffi|jpeg|png|tiff|opencv|avcodec|avutil|mpi|mkl|openblas|gomp|gfortran|boost|hdf5|protobuf}{path}: cannot open shared object file
    source: glibc, the dynamic loader
  - id: own-error
    weight: error
    cause: unrelated
    says: |
      {own_kind}Error:
      Error(s) in loading state_dict
      PytorchStreamReader failed
      does not require grad and does not have a grad_fn
      has been modified by an inplace operation
      Trying to backward through the graph a second time
      Expected to have finished reduction in the prior iteration
      An attempt has been made to start a new process before
      Address already in use
      No space left on device
      insufficient shared memory (shm)
      [Errno {2|13|20|21|24|111}]
      error: {unrecognized arguments|the following arguments are required}
      error: (-215:Assertion failed)
      Protobuf parsing failed
      Unsupported model IR version
      KeyboardInterrupt
      ImportError: {No module named|numpy.core.multiarray failed}
      undefined symbol: iJIT_NotifyEvent
      dataloader's workers are out of shared memory
    source: Python, PyTorch, OpenCV and ONNX Runtime
  - id: crash
    weight: unclear
    after: [paddle-cudnn, library-not-found, gpu-not-in-build, allocation-retried]
    summary: The program crashed without saying why.
    fix: Run `knowngood run --here -- COMMAND`, which records the libraries that the program loads.
    says: |
      Segmentation fault
      core dumped
      SIGSEGV
      SIGABRT
      Illegal instruction
      Fatal Python error
      0xC0000{005|409|374|01D|0FD}
      -1073741819
      -1073740791
      {not_digit}3221225477
      {not_digit}3221226505
      段错误
      核心已转储
    source: shells, Python and Windows
  - id: other-error
    weight: unclear
    says: |
      Error:
      Exception:
      Traceback (most recent call last)
      terminate called after throwing
    source: Python and the C++ runtime

  - id: progress
    weight: progress
    says: |
      epoch{:| |} {[|}{number}
      step{:| |} {[|}{number}
      iter{ation|}{:| |} {[|}{number}
      loss{:|=|} {number}
      {number}it/s
      {number}s/it
      {number} passed
    source: training loops, tqdm and pytest

  # Facts.
  - id: paddle-banner
    weight: fact
    says: |
      Capability: {gpu_arch}, Driver API Version: {driver_cuda}, Runtime API Version: {cuda_loaded}
    source: Paddle, gpu_resources.cc
  - id: paddle-cuda
    weight: fact
    # What it calls the runtime here is the driver's CUDA level.
    says: |
      Paddle is compiled with CUDA {cuda_built}, but CUDA runtime version in your machine is {driver_cuda}
    source: Paddle, gpu_resources.cc
  - id: cudnn-loaded
    weight: fact
    says: |
      device: {number}, cuDNN Version: {cudnn_loaded}
      Loaded cuDNN version {cudnn_loaded}
      CuDNN (v{cudnn_loaded}
    source: Paddle, TensorFlow and cuDNN's own log
  - id: darknet-banner
    weight: fact
    says: |
      CUDA-version: {cuda_loaded} ({driver_cuda})
    source: Darknet
  - id: gpu-arch
    weight: fact
    says: |
      compute{ |_|}capability{:|=| =|} {gpu_arch}
    source: TensorFlow, Darknet, llama.cpp and bitsandbytes
  - id: tensorflow-1-gpu
    weight: fact
    says: |
      major: {gpu_arch:major_minor} memoryClockRate
    source: TensorFlow 1, gpu_device.cc
  - id: driver-version
    weight: fact
    says: |
      Driver Version: {driver} CUDA Version: {driver_cuda}
      KMD Version: {driver} CUDA UMD Version: {driver_cuda}
      Kernel Module {for x86_64 |for aarch64 |}{driver}
      kernel reported version is: {driver}
      Nvidia driver version: {driver}
    source: nvidia-smi, /proc/driver/nvidia/version, TensorFlow and PyTorch's collect_env
  - id: windows
    weight: fact
    says: |
      .dll
      \site-packages\
      :\Users\
      :\Program Files
      .exe{not_letter}
      WinError
    source: any program on Windows
