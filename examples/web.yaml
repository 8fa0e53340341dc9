# Serves a page until it is killed. For its URL: jobmanager expose JOB 8000
jobName: web
image: lab.invalid/busybox:1
cmd: |
  echo "Served by $POD_NAME" >/job/index.html
  echo "Listening on port 8000"
  httpd -f -p 8000 -h /job
