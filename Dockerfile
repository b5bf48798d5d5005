# Three images: --target serve (no PyTorch), train (the default) and gpu. See docs/deploy.md.
FROM python:3.14.8-slim-bookworm AS base
# tini passes signals on and reaps processes. redis-server is for running without --redis.
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --home-dir /tmp --no-create-home intently \
    && install -d -o intently -g intently /data
RUN python -m venv /opt/intently
ENV PATH=/opt/intently/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    HF_HOME=/data/huggingface \
    INTENTLY_HOME=/data/home \
    INTENTLY_HOST=0.0.0.0 \
    INTENTLY_PORT=8000
WORKDIR /src
COPY constraints.txt ./
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m CMD ["python", "/src/deploy/ready.py"]
ENTRYPOINT ["tini", "--", "intently"]
CMD ["serve"]

FROM base AS serve
COPY . ./
RUN pip install -c constraints.txt .
USER 1000:1000
WORKDIR /data

# CUDA comes as wheels, so the host needs only the driver and NVIDIA's container toolkit.
FROM base AS gpu
COPY deploy/constraints-gpu.txt deploy/
RUN pip install -c constraints.txt -c deploy/constraints-gpu.txt torch
COPY . ./
RUN pip install -c constraints.txt '.[train]' && sh scripts/gpu.sh
# ONNX Runtime does not look in those wheels by itself. Some clusters put the driver in the last.
ARG WHEELS=/opt/intently/lib/python3.14/site-packages/nvidia
ENV LD_LIBRARY_PATH=$WHEELS/cu13/lib:$WHEELS/cudnn/lib:/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000:1000
WORKDIR /data

FROM base AS train
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-deps -c constraints.txt --index-url "$TORCH_INDEX" torch
COPY . ./
RUN pip install -c constraints.txt '.[train]'
USER 1000:1000
WORKDIR /data
