name: gpuboost

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile

x-gpu: &gpu
  resources:
    reservations:
      devices:
        - driver: nvidia
          count: 1
          capabilities: [gpu]

services:
  cpu:
    image: gpuboost:cpu
    build:
      <<: *build
      args: { DEVICE: cpu }

  cuda:
    image: gpuboost:cuda
    build:
      <<: *build
      args: { DEVICE: cuda }
    deploy: *gpu

  test:
    image: gpuboost:test
    build:
      <<: *build
      target: test
      args: { DEVICE: cuda }
    deploy: *gpu
