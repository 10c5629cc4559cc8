# From the project's root:
#   docker build -f docker/Dockerfile --target cpu -t sin-streamer .
#   docker build -f docker/Dockerfile --target cuda -t sin-streamer:cuda .
FROM python:3.11-slim AS sources
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY sin /src/sin
COPY streamer /src/streamer
COPY topics /src/topics
WORKDIR /src
RUN pip install --no-cache-dir --constraint constraints.txt uv && python -m venv /opt/sin
ENV VIRTUAL_ENV=/opt/sin UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1

FROM sources AS packages-cpu
RUN uv pip install --constraint constraints.txt --torch-backend cpu '.[avro]'

# The default build of torch brings CUDA's libraries. The host brings the driver.
FROM sources AS packages-cuda
RUN uv pip install --constraint constraints.txt '.[avro]'

FROM python:3.11-slim AS runtime
RUN useradd --create-home --uid 10001 sin
USER 10001
WORKDIR /home/sin
# Listening on all of the container's addresses makes the worker ask for SIN_WEB_TOKEN.
ENV PATH=/opt/sin/bin:$PATH HOME=/home/sin SIN_WEB_HOST=0.0.0.0 SIN_LOG_FORMAT=json
EXPOSE 6066
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('SIN_WEB_PORT', 6066))); c.request('GET', '/ready'); exit(c.getresponse().status != 200)"]
CMD ["faust", "-A", "streamer.app", "worker"]

FROM runtime AS cuda
COPY --from=packages-cuda /opt/sin /opt/sin
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility SIN_DEVICE=cuda
# The text encoder goes into the image, so that a worker starts without the model hub.
RUN python -c "from sin import Tagger; Tagger.load('builtin', device='cpu')"

FROM runtime AS cpu
COPY --from=packages-cpu /opt/sin /opt/sin
RUN python -c "from sin import Tagger; Tagger.load('builtin', device='cpu')"
