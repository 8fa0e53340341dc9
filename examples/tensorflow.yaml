# Mirrored training on CPUs. The strategy reads the cluster from TF_CONFIG.
jobName: TensorFlow multi-worker
jobtrainingtype: PSDistJob
launchStyle: tensorflow
image: tensorflow/tensorflow
numpsworker: 2
cmd: |
  cat >/tmp/train.py <<'END'
  import tensorflow as tf

  strategy = tf.distribute.MultiWorkerMirroredStrategy()
  tf.random.set_seed(strategy.cluster_resolver.task_id)
  inputs = tf.random.normal((256, 4))
  targets = inputs @ tf.constant([[1.0], [-2.0], [3.0], [0.5]])
  with strategy.scope():
      weights = tf.Variable(tf.zeros((4, 1)), aggregation=tf.VariableAggregation.MEAN)


  def learn():
      with tf.GradientTape() as tape:
          loss = tf.reduce_mean((inputs @ weights - targets) ** 2)
      weights.assign_sub(0.1 * tape.gradient(loss, weights))
      return loss


  @tf.function
  def train_step():
      return strategy.reduce("mean", strategy.run(learn), axis=None)


  for step in range(31):
      loss = train_step()
      if step % 10 == 0:
          print(f"step {step} loss {loss:.6f}")
  print(f"{strategy.num_replicas_in_sync} workers, weights {weights.numpy().tolist()}")
  END
  python /tmp/train.py
