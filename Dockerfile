# Trains and serves on the CPU. Mount a volume at /data, which holds the home.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 intently \
    && install -d -o intently /data

WORKDIR /src
COPY constraints.txt .
RUN pip install --no-cache-dir --no-deps -c constraints.txt torch \
    --index-url https://download.pytorch.org/whl/cpu
COPY pyproject.toml README.md LICENSE ./
COPY service service
COPY training training
RUN pip install --no-cache-dir -c constraints.txt '.[train]'

USER intently
WORKDIR /data
ENV INTENTLY_HOME=/data/home INTENTLY_HOST=0.0.0.0
EXPOSE 8000
ENTRYPOINT ["intently"]
CMD ["serve"]
