# From the repository's root: docker build -f deploy/Dockerfile -t signalbox .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/signalbox \
 && /opt/signalbox/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[uvicorn,redis,otel]"

FROM python:3.11-slim
RUN useradd --system --uid 10001 signalbox && install -d -o signalbox -m 700 /data
COPY --from=build /opt/signalbox /opt/signalbox
ENV PATH=/opt/signalbox/bin:$PATH SIGNALBOX_HOME=/data PYTHONUNBUFFERED=1
USER signalbox
EXPOSE 8000
ENTRYPOINT ["signalbox"]
CMD ["serve", "--host", "0.0.0.0", "--server", "uvicorn"]
