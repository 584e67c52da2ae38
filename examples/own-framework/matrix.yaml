# A framework that knowngood does not know: its description, and the script beside this file.
version: 1
name: A framework of your own
frameworks:
  keras:
    title: Keras on JAX
    script: with_keras.py
    cudnn_rule: no-older-minor
    search: [nvidia/cudnn/lib, loader]
    needs: ["jax[cuda13]==0.11.0"]
    operations: [pool-forward]
axes:
  framework: [keras 3]
  cuda: [13.0]
  cudnn: [9.12]
env: { KERAS_BACKEND: jax }
