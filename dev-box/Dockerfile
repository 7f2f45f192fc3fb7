# paictl and all that it needs. Build it from the project's root; docs/dev-box.md has the commands.
# The base image's own settings for apt, pip and conda choose the mirrors.
ARG BASE_IMAGE=debian:13-slim
FROM ${BASE_IMAGE}

ENV LANG=C.UTF-8 PATH=/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
WORKDIR /pai/pai-management

COPY dev-box/debian-packages.txt dev-box/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a dev-box/debian-packages.txt \
        apt-get install -y --no-install-recommends \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/*

# uv only reads the lock file. pip does the fetching, because `uv sync` would pass over a mirror.
COPY pyproject.toml uv.lock ./
RUN python3 -m venv /opt/venv \
    && pip install --no-cache-dir uv \
    && uv export --quiet --no-cache --frozen --no-dev --no-emit-project -o /tmp/requirements.txt \
    && pip uninstall -y uv \
    && pip install --no-cache-dir --require-hashes -r /tmp/requirements.txt \
    && rm /tmp/requirements.txt

COPY . .
RUN pip install --no-cache-dir --no-deps --editable . \
    && PAICTL_CACHE=/tmp/cache python dev-box/install_kubectl.py /usr/local/bin/kubectl \
    && rm -r /tmp/cache \
    && for command in hadoop hdfs mapred yarn pyspark spark-submit; do \
        install dev-box/first-use.sh "/usr/local/bin/$command" || exit; done \
    && echo ". $PWD/dev-box/bashrc.sh" >> /etc/bash.bashrc \
    && install -d -m 700 /cluster-configuration /root/.cache /root/.kube /root/.ssh

# An interactive bash ignores SIGTERM, and `docker stop` would wait for it in vain.
STOPSIGNAL SIGHUP
CMD ["/bin/bash"]
