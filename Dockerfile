FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/phalanx \
    && /opt/phalanx/bin/pip install --no-cache-dir --constraint requirements.lock ".[msk]"

FROM python:3.11-slim
COPY --from=build /opt/phalanx /opt/phalanx
RUN useradd --uid 10001 --user-group --no-create-home phalanx
ENV PATH=/opt/phalanx/bin:$PATH
USER 10001:10001
ENTRYPOINT ["phalanx"]
CMD ["--help"]
