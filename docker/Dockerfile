# Build from the project's root: docker build -f docker/Dockerfile -t sin-streamer .
FROM python:3.11-slim

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY sin /src/sin
COPY streamer /src/streamer
COPY topics /src/topics
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src && rm -r /src

RUN useradd --create-home sin
USER sin
WORKDIR /home/sin
# The text encoder goes into the image, so that a worker starts without the model hub.
RUN python -c "from sin import Tagger; Tagger.load('builtin')"

CMD ["faust", "-A", "streamer.app", "worker"]
