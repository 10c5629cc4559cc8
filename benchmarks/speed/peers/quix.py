"""A Quix Streams application. A message that is an array goes through the model as one batch."""

from quixstreams import Application

from benchmarks.speed.peers.job import Job

job = Job.given()
answer = job.answer()
app = Application(broker_address=job.broker, consumer_group=job.group, auto_offset_reset="earliest")
frame = app.dataframe(app.topic(job.items))
frame = frame.apply(lambda sent: answer(sent if isinstance(sent, list) else [sent]), expand=True)
frame.to_topic(app.topic(job.predictions), key=lambda prediction: prediction["id"])
app.run()
