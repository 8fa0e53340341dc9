# jobmanager submit examples/hello.yaml --user alice@example.com --vc research --wait
# The examples use the lab's images. On your own cluster, add: --set image=busybox
jobName: hello
image: lab.invalid/busybox:1
envs:
  GREETING: Hello
cmd: |
  echo "$GREETING from $DLTS_USER_NAME (uid $(id -u)), in $PWD"
