# BASE is any Debian image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS ssh
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends openssh-server openssh-client patchelf
COPY deploy/ssh/bundle.sh /
RUN sh /bundle.sh

FROM $BASE AS application
# For another index, or a directory of wheels.
ARG PIP_OPTIONS=
COPY . /source
WORKDIR /source
# The root file system is read-only, so what is not compiled here would be compiled at every start.
# To stay small, only what gets imported is compiled, and the unused asyncio client (45 MB) goes.
RUN python3 -m venv /opt/jobmanager \
 && /opt/jobmanager/bin/pip install --no-cache-dir --no-compile $PIP_OPTIONS -c constraints.txt . \
 && /opt/jobmanager/bin/pip uninstall -y pip setuptools aiohttp aiohttp-retry \
 && rm -r /opt/jobmanager/lib/*/site-packages/kubernetes/aio \
 && env -u PYTHONDONTWRITEBYTECODE /opt/jobmanager/bin/jobmanager --help

FROM $BASE
# The image doubles as the config's pods.sshImage.
COPY --from=ssh /opt/ssh-bundle /opt/ssh-bundle
COPY --from=application /opt/jobmanager /opt/jobmanager
ENV PATH=/opt/jobmanager/bin:$PATH JOBMANAGER_CONFIG=/etc/jobmanager/config/config.yaml
USER 10001:10001
ENTRYPOINT ["jobmanager"]
CMD ["run"]
