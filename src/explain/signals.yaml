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
# or:      the other causes that give the same message, or all causes of a symptom. The answer is then not certain,
#          unless the message names versions. Its `fix` says how to tell them apart
# command: the line that cures it or tells its causes apart, or `none` if installing packages cannot help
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
  - host-compiler-unsupported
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
  - import-failed
  - unrelated
  - out-of-memory
  - container-runtime-fault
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
  extension_file: '[\w.+-]{1,80}\.(so|pyd)'
  # A DLL of PyTorch's own that needs no CUDA.
  torch_file: '(fbgemm|shm|c10|asmjit|torch_python|torch_cpu|uv)\.dll'
  bitsandbytes_file: 'libbitsandbytes_cuda\d{3}(_nocublaslt)?\.(so|dll)'
  # Errors that a broken installation gives as well as a faulty program.
  vague_kind: 'Attribute|Type|Name|Value|ModuleNotFound|Assertion'
  own_kind: 'UnboundLocal|Key|Index|Syntax|Indentation|Tab|ZeroDivision|FileNotFound|FileExists|IsADirectory|NotADirectory|Permission|UnicodeDecode|UnicodeEncode|JSONDecode|Unpickling|Pickling|EOF|Recursion|Overflow|Validation|UnidentifiedImage|Parser|InvalidArgument'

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

  # Builds.
  - id: host-compiler
    weight: fatal
    cause: host-compiler-unsupported
    says: |
      unsupported {GNU|Microsoft Visual Studio|clang|ICC} version
      Host compiler targets unsupported OS
      Cannot find compiler 'cl.exe'
      Could not set up the environment for Microsoft Visual Studio
      Microsoft Visual Studio configuration file 'vcvars
      Failed to preprocess host compiler properties
      is {greater than the maximum|less than the minimum} required version by CUDA
      std_function.h{..}parameter packs not expanded
      STL1002: Unexpected compiler version
      identifier "_Float{32|64|128}{x|}" is undefined
      exception specification is incompatible with that of previous function "{cospi|sinpi|rsqrt}
      build PyTorch with a too old version of GCC
    source: nvcc and its headers; PyTorch, torch/utils/cpp_extension.py; Microsoft's STL
  - id: no-host-compiler
    weight: fatal
    cause: host-compiler-unsupported
    or: [library-missing, unrelated]
    after: [host-compiler, compiler-lacks-arch, no-toolkit]
    summary: The build found no C++ compiler that works with CUDA.
    fix: Install g++, or on Windows Visual Studio's C++ tools and then the CUDA toolkit, and build from Visual Studio's own prompt.
    says: |
      No CUDA toolset found
      cannot execute {..}cc1plus
      error trying to exec 'cc1plus'
      Command '['where', 'cl']' returned non-zero
      Check for working CUDA compiler{..}broken
      CMakeCUDACompilerId.cu{"|""}{ failed| exited with code}
    source: CMake, GCC and PyTorch
  - id: no-toolkit
    weight: fatal
    cause: library-missing
    summary: The build needs the CUDA toolkit, with nvcc and its headers, and did not find it.
    fix: Install the toolkit of the CUDA that the framework was built for, and set CUDA_HOME to its folder. A container needs a `devel` image.
    command: none
    says: |
      CUDA_HOME {environment variable is not set|does not exist|is not set}
      Cannot find CUDA_HOME
      No such file or directory: '{path}nvcc'
      nvcc: {command |}not found
      No CMAKE_CUDA_COMPILER could be found
      {Could not|Failed to|Cannot|Unable to} find {quote}nvcc
      CUDA Toolkit not found
      Could NOT find {CUDA|CUDAToolkit|CUDNN} (missing
      Could not find CUDA installation
      Failed to auto-detect CUDA root directory
      error: {cuda|cublas|cusparse|cusolver|curand|cudnn|nccl|nvrtc|thrust/|cub/|crt/|nv/}{path}: No such file or directory
      Cannot open include file: '{cuda|cublas|cusparse|cusolver|curand|cudnn|thrust/|crt/|nv/}
    source: PyTorch, DeepSpeed, CMake, CuPy and the C++ compilers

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
  - id: system-too-old
    weight: fatal
    cause: system-abi-mismatch
    or: [unrelated]
    says: |
      undefined symbol: {_ZNSt|_ZNKSt|_ZSt|_ZTINSt|_ZTVNSt|_ZTTNSt|__cxa_|__libc_|__isoc23_}
      undefined symbol: {getcpu|gettid|memfd_create|getrandom|getentropy|statx|copy_file_range|pthread_cond_clockwait}
      no wheels with a matching platform tag{..}manylinux
      doesn't have a source distribution or wheel for the current platform{...}manylinux
    source: glibc, the dynamic loader, for functions of newer C and C++ libraries; uv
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

  - id: torch-own-dll
    weight: fatal
    cause: import-failed
    or: [system-abi-mismatch]
    summary: One of PyTorch's own DLLs did not load. It needs Visual C++'s runtime, and no CUDA.
    fix: Install the current Visual C++ Redistributable. PyTorch 2.4.0 also needs a DLL that it does not ship, so move to 2.4.1.
    command: winget install Microsoft.VCRedist.2015+.x64
    says: |
      Error loading{...}{library:torch_file}" or one of its dependencies
    source: PyTorch, torch/__init__.py

  # Extensions that were built for another release of their framework.
  - id: extension-for-other-torch
    weight: fatal
    cause: extension-mismatch
    says: |
      {library:extension_file}: undefined symbol: _Z{N|NK|NKR|NR|NO|TIN|TVN}{2at|3c10|4c10d|5torch|6caffe2|10tensorflow|3tsl|4absl|6paddle|3phi}
      undefined symbol: _Z{N|NK|NKR|NR|NO|TIN|TVN}{2at|3c10|4c10d|5torch|6caffe2|10tensorflow|3tsl|4absl|6paddle|3phi}
      undefined symbol: {aoti_torch_|torch_|THPVariable}
      operator torchvision::nms does not exist
      Could not run 'torchvision::{symbol}' with arguments from the 'CPU' backend
      Couldn't load custom C++ ops
      libtorch_cuda_{cu|cpp}.so: cannot open shared object file
      @{c10|at|torch}@@{...}could not be located
      Could not load this library:{..}torchaudio
    source: the loaders of glibc and Windows; torchvision and torchaudio
  - id: extension-unusable
    weight: fatal
    cause: extension-mismatch
    or: [cpu-only-build, library-missing]
    after: [library-not-found, system-abi-mismatch]
    says: |
      xFormers wasn't {build|built} with CUDA support
      No such operator {xformers|torchvision|torchaudio|_C|_moe_C|sgl_kernel}::
      '_OpNamespace' '{symbol}' object has no attribute
      partially initialized module '{torchvision|torchaudio}' has no attribute
      DLL load failed while importing {flash_attn|_ext|_C_flashattention|_fused|_qattn|exllama|selective_scan|causal_conv1d|awq}
      DLL load failed while importing _C: The specified procedure could not be found
      torchaudio{...}[WinError 127]
      Could not find module '{..}libtorchaudio.pyd'
      Could not load any common_ops library
    source: xFormers, PyTorch, vLLM, SGLang and Windows's loader
  - id: extension-refused
    weight: warning
    cause: extension-mismatch
    says: |
      xFormers can't load C++/CUDA extensions
      Skipping import of cpp extensions due to incompatible torch version
      Failed to load custom C++ ops
      plugin{..}is not compatible with the installed jaxlib version
    source: xFormers, torchao, GroundingDINO and JAX
  - id: numpy-2
    weight: fatal
    cause: unrelated
    or: [extension-mismatch, import-failed]
    summary: A compiled package was built for another major release of NumPy.
    fix: Install NumPy 1, or upgrade the package that the traceback ends in.
    command: python -m pip install "numpy<2"
    says: |
      numpy.dtype size changed, may indicate binary incompatibility
      numpy.core.{multiarray|umath} failed to import
      RuntimeError: Numpy is not available
      was removed in the NumPy 2.0 release
    source: NumPy and PyTorch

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
    or: [cudnn-version-mismatch]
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
  - id: bitsandbytes-binary
    weight: fallback
    cause: cuda-version-mismatch
    or: [library-missing]
    summary: This bitsandbytes has no library for PyTorch's CUDA.
    fix: Install a bitsandbytes that has a library for that CUDA, which is usually a newer one.
    says: |
      Could not find the bitsandbytes CUDA binary{..}{library:bitsandbytes_file}
      Could not find the bitsandbytes CUDA binary
      Required library version not found: {library:bitsandbytes_file}
      Configured CUDA binary not found at
    source: bitsandbytes, cextension.py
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
    or: [driver-too-old]
    fix: Take other copies of libcuda, such as a container's `compat` folder, off the library path, or install a newer driver on the host. After a driver upgrade, restart the machine.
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
    command: sudo reboot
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
    or: [no-device]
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
    command: none
    says: |
      unsatisfied condition: cuda >= {cuda_built}
      unsatisfied condition: {driver|brand}
    source: libnvidia-container, src/cli/dsl.c
  - id: image-wants-driver
    weight: warning
    cause: driver-too-old
    command: none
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
      --execution-provider: invalid choice: 'cuda'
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
    after: [no-device, bitsandbytes-binary]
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
  - id: bundled-compiler-lacks-arch
    weight: fatal
    cause: arch-unsupported
    summary: The compiler that came with the framework is older than the GPU.
    fix: Install a newer build of the framework. For Triton, TRITON_PTXAS_PATH can also name the ptxas of a newer toolkit.
    says: |
      Value 'sm_{gpu_arch}{a|f|}' is not defined for option 'gpu-name'
      invalid value for --gpu-architecture
      computeCapability not supported
      ptxas does not support CC {gpu_arch}
    source: ptxas, NVRTC and Triton
  - id: compiler-lacks-arch
    weight: fatal
    cause: arch-unsupported
    summary: The compiler does not know the architecture that it was asked to build for.
    fix: For a new GPU, use a newer CUDA toolkit and framework. If the toolkit has dropped the architecture, take it out of the build's list (such as TORCH_CUDA_ARCH_LIST) or use an older toolkit.
    or: [cuda-version-mismatch]
    command: none
    after: [gpu-not-in-build]
    says: |
      Unsupported gpu architecture 'compute_{gpu_arch}
      Unknown CUDA arch ({gpu_arch}
      NVVM{..}-arch=compute_{gpu_arch} is an unsupported option
      No supported GPU compute capabilities found
    source: nvcc, PyTorch and Numba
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
      but your GPU has capability ({..}) (too new)
      BFloat16 is only supported on
      Current CUDA Device does not support bfloat16
      type fp8e4nv not supported in this architecture
      Requested {float16|int8_float16|bfloat16} compute type, but the target device
      {compiled|built} without support for {..}GPU architecture
      {GPU|CUDA} architecture {..}is not supported
      requires {a |}{CUDA |GPU |}compute capability
      {needs|requires} sm{_|}{number}{ or |+}
    source: Paddle, flash-attention, PyTorch, vLLM, ptxas, TensorRT, llama.cpp, CTranslate2, Numba and xFormers
  - id: gpu-called-old
    weight: fallback
    cause: arch-unsupported
    or: [cuda-version-mismatch, driver-too-old]
    summary: The program takes the GPU for too old. An ancient CUDA runtime on the search path misreports a new one.
    says: |
      GPU is too old
    source: Ollama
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
  - id: triton-image-invalid
    weight: fatal
    cause: driver-too-old
    or: [arch-unsupported]
    summary: The driver refused a kernel that Triton compiled with its own, newer CUDA.
    fix: Install a newer driver, or set TRITON_PTXAS_PATH to the ptxas of a CUDA that the driver supports.
    command: none
    says: |
      Triton Error [CUDA]: device kernel image is invalid
    source: Triton, driver.c
  - id: ptx-too-new
    weight: fatal
    cause: ptx-unsupported
    or: [driver-too-old]
    says: |
      CUDA_ERROR_UNSUPPORTED_PTX_VERSION
      cudaErrorUnsupportedPtxVersion
      PTX was compiled with an unsupported toolchain
      Unsupported .version {number}; current version is
      Loaded PTX assembler is too old
      {CUDA error|CUDA runtime error|CUDA failure|cudaSuccess|CudaAPIError|failure with error}{before_code}222{not_digit}
      ptxas too old. Falling back to the driver
    source: CUDA error 222; ptxas; XLA
  - id: tensorflow-kernel-refused
    weight: fatal
    cause: arch-unsupported
    or: [ptx-unsupported]
    framework: tensorflow
    summary: TensorFlow has no machine code for this GPU, and its PTX did not compile for it.
    says: |
      cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_{INVALID_PTX|NO_BINARY_FOR_GPU}
    source: TensorFlow, tf_gpu_runtime_wrappers.cc
  - id: ptx-refused
    weight: fatal
    cause: ptx-unsupported
    after: [arch-unsupported, gpu-depends-on-ptx]
    or: [arch-unsupported]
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
    or: [container-runtime-fault, driver-library-mismatch]
    says: |
      kernel driver does not appear to be running on this host
      no NVIDIA GPU device is present
      The NVIDIA Driver was not detected
    source: TensorFlow, cuda_diagnostics.cc; the entry point of NVIDIA's images
  - id: driver-dead
    weight: fallback
    cause: no-device
    or: [driver-library-mismatch, container-runtime-fault]
    after: [driver-library-mismatch, driver-too-old]
    summary: The driver is there and does not answer (error 999), as after a suspend.
    fix: Stop the programs that use the GPU and reload the driver's nvidia_uvm module, or restart the machine.
    command: sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm
    says: |
      {cudaSetDevice err|cuInit err|init failure|cudaGetDeviceCount returned}{before_code}999{not_digit}
      CUDA unknown error - this may be due to
      failed call to cuInit: CUDA_ERROR_UNKNOWN
      failed to initialize CUDA: unknown error
    source: CUDA error 999; Ollama, PyTorch, TensorFlow and llama.cpp
  - id: no-device-so-cpu
    weight: fallback
    cause: no-device
    after: &driver_faults [driver-library-mismatch, driver-too-old, cpu-only-build, stub-driver]
    or: [container-runtime-fault, driver-library-mismatch]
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
    or: [container-runtime-fault, driver-library-mismatch]
    says: |
      no CUDA-capable device
      No CUDA GPUs are available
      CUDA-capable device{(s) is/are|s are} busy or unavailable
      no {CUDA|CUDA-enabled|CUDA enabled|CUDA-compatible|NVIDIA} {device|GPU}{s|} {is |are |was |were |}{available|found|detected}
    source: CUDA errors 46 and 100; PyTorch, c10/cuda/CUDAFunctions.cpp
  - id: no-device
    weight: fatal
    cause: no-device
    after: *driver_faults
    or: [container-runtime-fault, driver-library-mismatch]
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
    or: [container-runtime-fault]
    says: |
      couldn't communicate with the NVIDIA driver
      No devices were found
      Unable to determine the device handle for GPU
      GPU has fallen off the bus
      NVML_ERROR_{DRIVER_NOT_LOADED|GPU_IS_LOST}
      NVMLError_DriverNotLoaded
      {NVML|nvml error}: Driver Not Loaded
      Failed to initialize NVML: {Insufficient Permissions|GPU access blocked by the operating system}
      WSL environment detected but no adapters were found
    source: NVML, nvidia-smi, the kernel's driver and WSL
  - id: engine-without-gpus
    weight: fatal
    cause: container-runtime-fault
    summary: The container engine cannot hand out GPUs.
    fix: Install the NVIDIA Container Toolkit, configure the engine for it, and restart the engine.
    command: sudo nvidia-ctk runtime configure --runtime=docker && sudo systemctl restart docker
    says: |
      could not select device driver{..}with capabilities
      unknown {or invalid runtime name:|runtime specified} nvidia
      nvidia-container-{runtime|runtime-hook|toolkit}": executable file not found
      nvidia-container-runtime: no such file or directory
    source: Docker
  - id: no-cdi-device
    weight: fatal
    cause: container-runtime-fault
    summary: The container engine has no current description of the GPUs.
    fix: Generate the CDI specification, and do so again after each driver upgrade.
    command: sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml
    says: |
      unresolvable CDI devices
      failed to discover GPU vendor from CDI
      failed to inject CDI devices
      cannot stat `{path}lib{cuda|nvidia-|EGL_nvidia|GLX_nvidia}
    source: Docker, Podman and crun
  - id: cluster-without-runtime
    weight: fatal
    cause: container-runtime-fault
    summary: The node's container runtime is not set up for NVIDIA's.
    fix: Add NVIDIA's runtime to the configuration that containerd reads, and restart containerd.
    command: sudo nvidia-ctk runtime configure --runtime=containerd && sudo systemctl restart containerd
    says: |
      no runtime for {\"|"|}nvidia
      RuntimeClass {\"|"|}nvidia{\"|"|} not found
      If this is a GPU node, did you {configure|set the docker default runtime}
    source: containerd, Kubernetes and NVIDIA's device plugin
  - id: container-hook
    weight: fatal
    cause: container-runtime-fault
    or: [no-device]
    summary: The NVIDIA Container Toolkit could not give the container a GPU.
    fix: Check that `nvidia-smi` works on the host. If it does, the toolkit's own log names the step that fails.
    command: sudo nvidia-container-cli -k -d /dev/tty info
    after: [driver-library-mismatch, driver-too-old, driver-unreachable]
    says: |
      nvidia-container-cli: initialization error: load library failed: libnvidia-ml.so.1{: cannot open shared object file|}
      nvidia-container-cli: {initialization|device|detection|mount|container|ldcache} error
      error {running|executing} hook{..}nvidia-{container|ctk|cdi}
      Failed to initialize NVML: Unknown Error
      {CUDA failure|Error} 500: named symbol not found
    source: libnvidia-container; NVML in a container that has lost its devices
  - id: fabric-not-ready
    weight: fatal
    cause: no-device
    summary: The GPUs are not ready (error 802).
    fix: On a machine with NVSwitches, start nvidia-fabricmanager, in the same version as the driver.
    command: sudo systemctl start nvidia-fabricmanager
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
    or: [unrelated]
    command: nvidia-smi -L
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
    command: none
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
    or: [cuda-version-mismatch]
    framework: tensorflow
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
    or: [cuda-version-mismatch, cudnn-version-mismatch]
    framework: onnxruntime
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
    or: [cuda-version-mismatch]
    framework: jax
    says: |
      Unable to load {CUDA|cuDNN|cuBLAS|cuFFT|cuSOLVER|cuSPARSE|cuPTI}. Is it installed?
      The {cuDNN|cuBLAS|cuFFT|cuSOLVER|cuSPARSE|cuPTI} library was not found
    source: JAX, jax_plugins/cuda/__init__.py
  - id: library-not-found
    weight: fatal
    cause: library-missing
    or: [cuda-version-mismatch]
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
      {Cannot|Can't|Could not|Couldn't|Failed to|Unable to} {load|open|dlopen} {quote}{library:stack_file}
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
      Couldn't {get ptxas version string|invoke ptxas}
      Failed to launch ptxas
      Cannot find ptxas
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
    fix: Use a smaller batch or fewer worker processes, or give the machine, the job or the container more memory.
    says: |
      DefaultCPUAllocator: {can't allocate|not enough} memory
      paging file is too small
      页面文件太小
      Out of memory: Killed process
      .dll. Error code 1455
      oom{-|_}kill event
      OOMKilled
      Exceeded job memory limit
      DUE TO {OOM|MEMORY}
      Task was killed due to the node running low on memory
      Unable to allocate {number} {G|M}iB for an array
      Killed {(program|signal terminated program} {cc1plus|cicc|ptxas}
      {cc1plus|virtual memory exhausted}: {out of memory|Cannot allocate memory}
      compiler is out of heap space
    source: PyTorch, Windows, Linux, Slurm, Kubernetes, Ray and NumPy
  - id: host-memory-suspected
    weight: fatal
    cause: out-of-memory
    or: [unrelated]
    summary: The process was refused memory or killed, as under a job's or a container's memory limit.
    fix: Raise the limit, which `ulimit -v` or the job's settings show. The kernel's log says whether memory ran out.
    command: sudo dmesg | grep -i -E "oom|killed process"
    says: |
      failed to map segment from shared object
      Cannot allocate memory
      std::bad_alloc{not_letter}
      {Signal 9 (SIGKILL)|Signals.SIGKILL|killed by signal: Killed|exitcode: -9|return code = -9}
    source: glibc, libstdc++, Python and PyTorch
  - id: handle-not-allocated
    weight: symptom
    or: [out-of-memory, unrelated]
    after: [out-of-memory, device-assertion]
    summary: cuBLAS could not start. Either the GPU is full, or an earlier kernel failed on an index that is out of range.
    fix: Run the same input on the CPU, where a bad index gives a plain error. If it passes there, the GPU is full.
    command: nvidia-smi --query-gpu=memory.used,memory.total --format=csv
    says: |
      CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate
    source: PyTorch, CublasHandlePool.cpp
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
      unable to allocate CUDA{number} buffer
      larger than the {maximum number of tokens that can be stored in|available} KV cache
      Not enough memory. Please try to increase --mem-fraction-static
      Allocation on device{ 0 would exceed|}
      Insufficient VRAM for model
      ran out of memory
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
  - id: shared-memory
    weight: fatal
    cause: unrelated
    summary: The shared memory in /dev/shm is too small.
    fix: Start the container with `--shm-size=8g` or `--ipc=host`. In Kubernetes, mount a memory-backed `emptyDir` at /dev/shm.
    command: df -h /dev/shm
    says: |
      insufficient shared memory (shm)
      dataloader's workers are out of shared memory
      unable to {write to file|allocate shared memory(shm) for file} </torch_
      {creating|attaching to} shared memory segment /dev/shm
      {posix_fallocate failed|failed to extend /dev/shm}{..}No space left on device
      killed by signal: Bus error
    source: PyTorch and NCCL
  - id: download-failed
    weight: error
    cause: unrelated
    summary: A download failed, or left a broken file.
    fix: Check the network, the proxy and any login that the address needs. Delete the partial file, and try again.
    says: |
      urlopen error
      {HTTP|URL|SSL|Connection|Proxy|ConnectTimeout|ReadTimeout|ChunkedEncoding|LocalEntryNotFound|GatedRepo|RepositoryNotFound}Error
      Max retries exceeded with url
      Temporary failure in name resolution
      We couldn't connect to
      {401|403|404} Client Error
      Error while deserializing header
      failed finding central directory
    source: Python, requests, huggingface_hub, safetensors and PyTorch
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
  - id: no-resolution
    weight: error
    cause: unrelated
    or: [system-abi-mismatch]
    summary: The installer found no releases that fit this Python and each other.
    fix: Check that the package has wheels for this Python and OS, and that the index is named. A pin such as `+cu126` needs its vendor's index.
    says: |
      No matching distribution found for
      No solution found when resolving
      ResolutionImpossible
      is not a supported wheel on this platform
    source: pip and uv
  - id: name-not-imported
    weight: error
    cause: unrelated
    # A module whose library did not load is left without its names.
    after: [system-abi-mismatch, library-not-found, dll-failed, extension-mismatch]
    or: [import-failed]
    summary: A package lacks a name that another imports, so their versions probably do not fit.
    fix: Install the versions that the application asks for.
    command: python -m pip check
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
    or: [library-missing, cudnn-sublibrary-mismatch]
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
    or: [tensorrt-mismatch, unrelated]
    command: none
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
    or: [library-missing, system-abi-mismatch, extension-mismatch]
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
    after: &gpu_lost [driver-library-mismatch, driver-too-old, cpu-only-build, library-missing, no-device, bitsandbytes-binary, extension-refused, gpu-ignored, jax-cuda, jax-cudnn, system-abi-mismatch]
    summary: &no_reason The program could not use a GPU, and the log does not say why.
    fix: &ask_doctor Run `knowngood doctor`, which tells a missing GPU, an old driver and a build without CUDA apart.
    or: &no_gpu_causes [cpu-only-build, driver-too-old, library-missing, no-device]
    says: |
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
    or: *no_gpu_causes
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
      no {GPU|GPUs|compatible GPUs|usable GPU} {is |are |was |were |}{available|found|detected|discovered}
      CUDA is not available
      CUDA unavailable
      GPU is not available
      Device 'cuda' is not available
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
    or: [out-of-memory, cudnn-version-mismatch, cuda-version-mismatch, arch-unsupported, unrelated]
    summary: A CUDA library failed with a status that fits many causes.
    fix: Run `knowngood doctor`, which rules out the libraries and the GPU's architecture. If it finds nothing, try a smaller batch, and then the same input on the CPU.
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
  - id: nccl-failed
    weight: symptom
    or: [unrelated, out-of-memory, driver-too-old]
    after: [out-of-memory, driver-too-old, driver-library-mismatch, shared-memory]
    summary: NCCL failed. The usual causes are a small /dev/shm in a container, the network, and another process that died.
    fix: Run it again with this variable set. The first line with `NCCL WARN` then names the cause.
    command: export NCCL_DEBUG=WARN
    says: |
      NCCL {error|failure}
      nccl{System|Internal|UnhandledCuda|Remote}Error
      Watchdog caught collective operation timeout
    source: NCCL and PyTorch
  - id: kernel-failed
    weight: symptom
    or: [unrelated, extension-mismatch, arch-unsupported]
    after: [cudnn-version-mismatch, cuda-version-mismatch, arch-unsupported, allocation-retried]
    summary: A kernel failed as it ran. The line that reports it is usually a later one.
    fix: Run it again with this variable set, so that the traceback ends at the kernel that failed.
    command: export CUDA_LAUNCH_BLOCKING=1
    says: |
      {CUDA error: |}an illegal {memory access|instruction}
      illegal memory access
      {CUDA error: |}{unspecified launch failure|misaligned address}
      CUDA_ERROR_{ILLEGAL_ADDRESS|LAUNCH_FAILED}
    source: CUDA errors 700 and 715 to 719
  - id: gpu-error
    weight: symptom
    after: [cudnn-version-mismatch, cuda-version-mismatch, arch-unsupported, driver-library-mismatch, driver-too-old, cpu-only-build, tensorflow-library, onnxruntime-provider, jax-library, library-not-found, no-device, system-abi-mismatch, allocation-retried]
    or: [driver-too-old, cuda-version-mismatch, arch-unsupported, unrelated]
    summary: The error speaks of the GPU, and is not one that names a cause.
    fix: Run `knowngood doctor`. If it finds nothing, the fault is most likely the program's.
    says: |
      CUDA_ERROR_
      cudaError{capital}
      CUDA {runtime |}error{ (|(|:}
      failed to load cuda func
      Error:{message}{gpu_word}
      Exception:{message}{gpu_word}
    source: CUDA, MegEngine, NCCL, and any error that speaks of the GPU
  - id: tensorrt-error
    weight: symptom
    after: [tensorrt-mismatch]
    or: [tensorrt-mismatch, unrelated]
    fix: Run it again with TensorRT's verbose log, and read its first error.
    command: none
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
      [Errno {2|13|20|21|24|111}]
      error: {unrecognized arguments|the following arguments are required}
      error: (-215:Assertion failed)
      Protobuf parsing failed
      Unsupported model IR version
      KeyboardInterrupt
      ImportError: No module named
      undefined symbol: iJIT_NotifyEvent
      NO_SUCHFILE
      {Load model from|Could not open|failed to open}{..}{File doesn't exist|No such file or directory}
    source: Python, PyTorch, OpenCV and ONNX Runtime
  - id: vague-error
    weight: error
    cause: unrelated
    or: [import-failed]
    says: |
      {vague_kind}Error:
    source: Python
  - id: compile-error
    weight: error
    cause: unrelated
    or: [host-compiler-unsupported, cuda-version-mismatch, extension-mismatch]
    summary: The project's own code does not compile.
    fix: Read the compiler's first error. For a missing header, fetch the project's submodules or install the library that has it. An error inside CUDA's or the framework's headers means that the project was written for another release of them.
    says: |
      fatal error: {path}: No such file or directory
      {cannot open source file|Cannot open include file}
      Microsoft Visual C++ {number} or greater is required
      Failed to find C compiler
      .c{|pp|c}:{number}:{number}: error:
    source: the C++ compilers, setuptools and Triton
  - id: crash
    weight: unclear
    after: [paddle-cudnn, library-not-found, gpu-not-in-build, allocation-retried]
    summary: The program crashed without saying why.
    fix: Run `knowngood run --here -- COMMAND`, which records the libraries that the program loads.
    or: [cudnn-version-mismatch, library-missing, system-abi-mismatch, unrelated]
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
    or: [unrelated, import-failed]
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
