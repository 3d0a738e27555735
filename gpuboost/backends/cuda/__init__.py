"""The CUDA back end. Its kernels are in the cuda_kernels package."""
