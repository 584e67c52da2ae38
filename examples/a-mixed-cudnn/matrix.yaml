# One part of cuDNN is from another release. Forward passes run, and pooling backward does not.
version: 1
name: A. A mixed cuDNN under Paddle and PaddleSlim
axes:
  cuda: [11.8]
  cudnn: [8.9.7]
  framework: [paddle 2.6.2, paddleslim 2.6.0]
  stray:
    - { name: mixed, cudnn: 8.5.0, over: [libcudnn_ops_train.so*] }
    # The cure: one release, whole.
    - none
expect:
  - where: { stray: mixed }
    cause: cudnn-sublibrary-mismatch
    why: The library of the backward passes is from cuDNN 8.5.
