# Two replicas behind a Service; each answers with its own name. It runs until it is killed.
jobName: inference
jobtrainingtype: InferenceJob
image: lab.invalid/busybox:1
resourcegpu: 2
servicePort: 8000
cmd: |
  mkdir -p /tmp/site
  echo "$POD_NAME" >/tmp/site/index.html
  httpd -f -p 8000 -h /tmp/site
