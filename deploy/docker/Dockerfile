# The gateway alone. Build from the top of the clone: docker build -f deploy/docker/Dockerfile .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/vitalgate \
    && /opt/vitalgate/bin/pip install --no-cache-dir --only-binary :all: \
        --constraint /source/constraints.txt /source

FROM python:3.13-slim
COPY --from=build /opt/vitalgate /opt/vitalgate
RUN useradd --uid 10001 --user-group vitalgate \
    && install -d -m 700 -o vitalgate -g vitalgate /var/lib/vitalgate
ENV PATH=/opt/vitalgate/bin:$PATH ORT_DISABLE_TELEMETRY=1
USER 10001:10001
VOLUME /var/lib/vitalgate
ENTRYPOINT ["vitalgate"]
CMD ["run", "/etc/vitalgate/gateway.toml"]
