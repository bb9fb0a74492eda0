# Build from the repository's root: docker build --file compose/Dockerfile .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/retroscope \
    && /opt/retroscope/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[kafka,dask]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/retroscope /opt/retroscope
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 10001 retroscope && install --directory --owner retroscope /data
ENV PATH=/opt/retroscope/bin:$PATH PYTHONUNBUFFERED=1 XDG_CACHE_HOME=/data/cache
USER retroscope
WORKDIR /home/retroscope
CMD ["retroscope", "--help"]
