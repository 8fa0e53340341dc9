# Two trainers fit a line through one parameter server. Every pod runs the same program.
jobName: Paddle regression
jobtrainingtype: PaddleJob
image: paddlepaddle/paddle:2.6.2
parallelism: 2
pservers: 1
cmd: |
  python3 -u - <<'END'
  import os
  import time

  import numpy
  import paddle
  from paddle.distributed import fleet

  paddle.enable_static()
  fleet.init()
  x, y = paddle.static.data("x", [None, 3]), paddle.static.data("y", [None, 1])
  loss = paddle.nn.functional.mse_loss(paddle.static.nn.fc(x, 1), y)
  strategy = fleet.DistributedStrategy()
  strategy.a_sync = True
  fleet.distributed_optimizer(paddle.optimizer.Adam(0.05), strategy).minimize(loss)

  if fleet.is_server():
      fleet.init_server()
      fleet.run_server()
  else:
      executor = paddle.static.Executor(paddle.CPUPlace())
      executor.run(paddle.static.default_startup_program())
      fleet.init_worker()
      for step in range(int(os.environ.get("STEPS", 400))):
          inputs = numpy.random.randn(32, 3).astype("float32")
          batch = {"x": inputs, "y": inputs @ numpy.float32([[2], [-3], [4]]) + 1}
          [value] = executor.run(feed=batch, fetch_list=[loss])
          if step % 50 == 0:
              print(f"trainer {fleet.worker_index()} step {step} loss {float(value):.6f}")
          time.sleep(0.02)
      fleet.stop_worker()
  END
