# From the repository's root:
#   docker build -f deploy/Dockerfile -t physiostream .
#   docker build -f deploy/Dockerfile -t physiostream:cuda --build-arg DEVICE=cuda .
FROM python:3.11-slim-bookworm AS build
ARG DEVICE=cpu
WORKDIR /source
RUN pip install --no-cache-dir uv==0.9.5 && uv venv /opt/physiostream
ENV VIRTUAL_ENV=/opt/physiostream UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1

# The dependencies get a layer of their own, which a change to the code leaves alone.
# PyTorch's usual Linux build brings its CUDA libraries, so only the host's driver is needed.
COPY pyproject.toml .
RUN case "$DEVICE" in \
      cpu) uv pip install -r pyproject.toml ;; \
      cuda) uv pip install --extra torch -r pyproject.toml ;; \
      *) echo "DEVICE must be cpu or cuda" >&2; exit 1 ;; \
    esac
COPY . .
RUN uv pip install --no-deps .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-log-init --no-create-home --home-dir /tmp physiostream
COPY --from=build /opt/physiostream /opt/physiostream
ENV PATH=/opt/physiostream/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /tmp
EXPOSE 8600 9464
ENTRYPOINT ["physiostream"]
CMD ["worker"]
