# Built from the repository's root: docker build -f compose/Dockerfile .
FROM python:3.11-slim AS build
ARG EXTRAS=s3
COPY . /source
RUN python -m venv /opt/hostwise \
    && /opt/hostwise/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[$EXTRAS]"

FROM python:3.11-slim
ARG PACKAGES=
RUN [ -z "$PACKAGES" ] || { apt-get update && apt-get install -y --no-install-recommends $PACKAGES && rm -r /var/lib/apt/lists; }
RUN useradd --uid 10001 --create-home hostwise && install -d -o hostwise -g hostwise /app /data
COPY --from=build /opt/hostwise /opt/hostwise
ENV PATH=/opt/hostwise/bin:$PATH HOSTWISE_OUT=/data
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
WORKDIR /app
CMD ["hostwise", "worker"]
