# The gpuboost images. Build from the repository's root; DEVICE is cpu or cuda.
ARG DEVICE=cpu

FROM python:3.12.12-slim-bookworm AS base-cpu
ENV CUDA=""

FROM nvidia/cuda:13.0.2-base-ubuntu24.04 AS base-cuda
ENV CUDA=cuda13
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/*

# This names one of the two stages above, not an image.
# hadolint ignore=DL3006
FROM base-${DEVICE} AS base
RUN useradd --create-home --uid 10001 gpuboost \
    && install --directory --owner gpuboost /opt/gpuboost /src /data
ENV VENV=/opt/gpuboost \
    PATH=/opt/gpuboost/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/gpuboost/cache/numba \
    CUPY_CACHE_DIR=/opt/gpuboost/cache/cupy \
    PIP_NO_CACHE_DIR=1

FROM base AS source
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ make \
    && rm -rf /var/lib/apt/lists/*
USER 10001
WORKDIR /src
COPY --chown=gpuboost . .

FROM source AS test
RUN make dev
CMD ["make", "test"]

FROM source AS build
# numba reads only a cache that it can write to, and `docker run --user` may name anyone.
RUN make install && chmod -R a+rwX /opt/gpuboost/cache

FROM base AS runtime
COPY --from=build --chown=gpuboost /opt/gpuboost /opt/gpuboost
USER 10001
WORKDIR /data
ENTRYPOINT ["gpuboost"]
CMD ["--help"]
