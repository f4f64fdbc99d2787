# One image for the Prefect server, its worker and Dask, so that all run the same octdx.
# From the repository's root: docker build --file deploy/Dockerfile --tag octdx .
FROM python:3.15-slim AS build
WORKDIR /source
COPY . .
RUN pip install --no-cache-dir --constraint deploy/requirements.txt uv \
    && python -m venv --without-pip /opt/octdx \
    && uv pip install --no-cache --compile-bytecode --python /opt/octdx/bin/python \
        --constraint deploy/requirements.txt ".[statistics,spectralis]"

FROM python:3.15-slim
# A new volume takes the owner of the folder that it covers, so Prefect's must exist.
RUN useradd --create-home --uid 10001 octdx && install --directory --owner octdx /home/octdx/.prefect
COPY --from=build /opt/octdx /opt/octdx
COPY flows/prefect.yaml /home/octdx/prefect.yaml
ENV PATH=/opt/octdx/bin:$PATH DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 10001
WORKDIR /home/octdx
CMD ["octdx", "--help"]
