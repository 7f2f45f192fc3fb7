# The example with its digits, for kubernetes.yaml.
FROM python:3.12-slim
RUN pip install --no-cache-dir tensorflow-cpu==2.22.0

WORKDIR /example
COPY *.py digits.npz ./
USER 65534
ENV HOME=/tmp PYTHONUNBUFFERED=1 TF_CPP_MIN_LOG_LEVEL=1
CMD ["python", "run.py"]
