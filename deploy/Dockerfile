# From the repository's root: docker build -f deploy/Dockerfile -t afternote .
FROM python:3.11-bookworm AS build
COPY . /source
RUN python -m venv /opt/afternote \
    && /opt/afternote/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim-bookworm
# tini reaps the pool processes that a killed Celery worker leaves behind.
RUN apt-get update && apt-get install -y --no-install-recommends tini tzdata && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/afternote afternote
COPY --from=build /opt/afternote /opt/afternote
ENV PATH=/opt/afternote/bin:$PATH AFTERNOTE_HOME=/var/lib/afternote XDG_CACHE_HOME=/var/lib/afternote/.cache
# afternote.toml is read from here, if one is mounted.
WORKDIR /etc/afternote
USER 10001:10001
EXPOSE 2575 8575
ENTRYPOINT ["tini", "--", "afternote"]
CMD ["worker"]
