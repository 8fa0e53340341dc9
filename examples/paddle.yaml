# Two trainers fit a line through one parameter server. Every pod runs the same program.
jobName: Paddle regression
jobtrainingtype: PaddleJob
image: paddlepaddle/paddle:2.6.2
parallelism: 2
pservers: 1
passes: 15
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
  fleet.distributed_optimizer(paddle.optimizer.Adam(0.1), strategy).minimize(loss)

  if fleet.is_server():
      fleet.init_server()
      fleet.run_server()
  else:
      executor = paddle.static.Executor(paddle.CPUPlace())
      executor.run(paddle.static.default_startup_program())
      fleet.init_worker()
      inputs = numpy.random.randn(2000, 3).astype("float32")
      targets = inputs @ numpy.float32([[2], [-3], [4]]) + 1
      numpy.savetxt("/tmp/samples", numpy.hstack([inputs, targets]), fmt="3 %f %f %f 1 %f")
      samples = paddle.distributed.QueueDataset()
      samples.init(use_var=[x, y], batch_size=32, thread_num=1, pipe_command="cat")
      samples.set_filelist(["/tmp/samples"])
      for number in range(int(os.environ["PADDLE_INIT_NUM_PASSES"])):
          scope = paddle.static.global_scope()
          weights, bias = (numpy.array(scope.find_var(name).get_tensor()) for name in ("fc_0.w_0", "fc_0.b_0"))
          error = numpy.mean((inputs @ weights + bias - targets) ** 2)
          print(f"trainer {fleet.worker_index()} pass {number} loss {error:.6f}")
          executor.train_from_dataset(paddle.static.default_main_program(), samples)
          time.sleep(0.5)
      fleet.stop_worker()
  END
