"""Speed, memory and accuracy of gpuboost beside its peers; see docs/benchmarks.md."""
