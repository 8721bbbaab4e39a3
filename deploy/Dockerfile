# From the repository's root: docker build -f deploy/Dockerfile -t scalecat .
FROM python:3.11-slim
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY scalecat scalecat
RUN pip install --no-cache-dir --constraint constraints.txt ".[s3]" \
    && useradd --create-home --uid 1000 scalecat && chmod 1777 /home/scalecat
COPY deploy/start /usr/local/bin/start
USER 1000
WORKDIR /home/scalecat
# Compose runs as the owner of the keys, whose id may have no name and no home in the image.
ENV HOME=/home/scalecat USER=scalecat CERTIFICATES=/certificates NUMBA_CACHE_DIR=/tmp/numba
ENTRYPOINT ["start"]
