"""A plain Faust agent, one event at a time."""

from typing import Any

import faust

from benchmarks.speed.peers.job import Job

job = Job.given()
answer = job.answer()
app = faust.App(job.group, broker=f"kafka://{job.broker}", store="memory://")
items, predictions = app.topic(job.items), app.topic(job.predictions)


@app.agent(items)
async def tag(stream: Any) -> None:
    async for item in stream:
        (prediction,) = answer([item])
        await predictions.send(key=item["id"], value=prediction)


if __name__ == "__main__":
    app.main()
